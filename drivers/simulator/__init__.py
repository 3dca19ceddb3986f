"""A seeded virtual scanner that knows the truth about what it scans."""

from nasion.drivers.simulator.scanner import Simulator
from nasion.drivers.simulator.scene import Scene, SimulatedScan, Subject, TrueFace, random_scene

__all__ = ["Scene", "SimulatedScan", "Simulator", "Subject", "TrueFace", "random_scene"]
