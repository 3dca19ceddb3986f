"""A seeded virtual scanner that knows the truth about what it scans."""

from typing import TYPE_CHECKING

from nasion.pipeline.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nasion.drivers.simulator.scanner import Simulator
    from nasion.drivers.simulator.scene import Scene, SimulatedScan, Subject, TrueFace, random_scene

__all__ = ["Scene", "SimulatedScan", "Simulator", "Subject", "TrueFace", "random_scene"]
__getattr__, __dir__ = lazy_exports(
    __name__, {"scanner": ["Simulator"], "scene": ["Scene", "SimulatedScan", "Subject", "TrueFace", "random_scene"]}
)
