"""A station's processes, and the clients that publish scans to it and subscribe to its events."""

from typing import TYPE_CHECKING

from nasion.pipeline.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nasion.daemon.batch.inputs import ReadOptions
    from nasion.daemon.batch.runner import BatchOptions
    from nasion.daemon.client.cursor import Gap
    from nasion.daemon.client.frames import ReceivedFrame, subscribe_frames
    from nasion.daemon.client.publisher import Publisher
    from nasion.daemon.client.subscriber import subscribe
    from nasion.daemon.evaluation.calibrate import calibrate
    from nasion.daemon.evaluation.evaluate import evaluate
    from nasion.daemon.evaluation.report.page import write_report
    from nasion.daemon.protocol.events import Entered, Erased, Event, Identified, Left, PersonChanged, Result, Visit
    from nasion.daemon.recording.scans import read_recording

__all__ = [
    "BatchOptions",
    "Entered",
    "Erased",
    "Event",
    "Gap",
    "Identified",
    "Left",
    "PersonChanged",
    "Publisher",
    "ReadOptions",
    "ReceivedFrame",
    "Result",
    "Visit",
    "calibrate",
    "evaluate",
    "read_recording",
    "subscribe",
    "subscribe_frames",
    "write_report",
]
__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "batch.inputs": ["ReadOptions"],
        "batch.runner": ["BatchOptions"],
        "client.cursor": ["Gap"],
        "client.frames": ["ReceivedFrame", "subscribe_frames"],
        "client.publisher": ["Publisher"],
        "client.subscriber": ["subscribe"],
        "evaluation.calibrate": ["calibrate"],
        "evaluation.evaluate": ["evaluate"],
        "evaluation.report.page": ["write_report"],
        "protocol.events": ["Entered", "Erased", "Event", "Identified", "Left", "PersonChanged", "Result", "Visit"],
        "recording.scans": ["read_recording"],
    },
)
