"""Results and visits as CSV for a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from nasion.daemon.protocol.events import Event, Left, Result, check_outcome
from nasion.pipeline.gallery.names import spreadsheet_text
from nasion.pipeline.report import FaceReport

RESULT_COLUMNS = (
    *("seq", "time", "source_id", "source", "origin", "decision", "person", "person_id", "similarity", "threshold"),
    *("face", "face_score", "quality", "yaw", "pitch", "roll", "advice", "error"),
    *("captured_at", "check", "expected_person", "expected_person_id", "seen_person", "sitting", "shot"),
    *("evidence", "warnings", "visit_seconds"),
)
VISIT_COLUMNS = (
    *("seq", "source_id", "origin", "decision", "person", "person_id", "entered_at", "left_at", "visit_seconds"),
    *("frames", "best_seq", "similarity", "threshold", "evidence", "quality"),
)
Row = dict[str, object]


@dataclass(frozen=True)
class CsvExport:
    """Writes a row for each face, each result without a face, and each visit.

    With `person_id`, nobody else is named. `zone` is that of the times, and None is the station's.
    """

    columns: tuple[str, ...]
    person_id: str | None = None
    zone: tzinfo | None = None
    first_face: int = 0

    def heading(self) -> str:
        # Without a byte-order mark Excel garbles names.
        return "\ufeff" + ",".join(self.columns) + "\r\n"

    def text(self, events: Iterable[Event]) -> str:
        text = io.StringIO()
        writer = csv.DictWriter(text, self.columns, extrasaction="ignore")
        for row in (row for event in events for row in self._rows(event)):
            writer.writerow({key: spreadsheet_text(cell) if type(cell) is str else cell for key, cell in row.items()})
        return text.getvalue()

    def _rows(self, event: Event) -> Iterator[Row]:
        if isinstance(event, Result):
            yield from self._result_rows(event)
        elif isinstance(event, Left):
            yield self._visit_row(event)

    def _result_rows(self, result: Result) -> Iterator[Row]:
        shared = self._event_cells(result) | self._check_cells(result)
        shared |= {"source": result.source, "error": result.error, "warnings": "; ".join(result.warnings)}
        if not result.faces:
            yield shared | {"decision": "no_face" if result.error is None else "rejected"}
        rows = [shared | _face_cells(face) | {"face": n} for n, face in enumerate(result.faces, self.first_face)]
        if self.person_id is None:
            yield from rows
        else:
            own = [row for row in rows if row.get("person_id") == self.person_id]
            # A check for this person may have shown others only. It keeps one row, without their names.
            yield from own or [row | {"person": None, "person_id": None} for row in rows[:1]]

    def _check_cells(self, result: Result) -> Row:
        check = result.expected
        cells: Row = {"check": check_outcome(result)}
        if result.sitting:
            cells |= {"sitting": result.sitting.verdict, "shot": result.sitting.shot}
        if check and self.person_id in (None, check.person_id):
            cells |= {"expected_person": check.person, "expected_person_id": check.person_id}
        if check and self.person_id in (None, check.seen_person_id):
            cells["seen_person"] = check.seen_person
        return cells

    def _visit_row(self, left: Left) -> Row:
        row = self._event_cells(left) | {"left_at": self._time(left.captured_at), "decision": "undecided"}
        if visit := left.visit:
            row |= _face_cells(visit.face) if visit.face else {}
            entered_at = self._time(visit.entered_at)
            row |= {"entered_at": entered_at, "captured_at": entered_at, "visit_seconds": visit.seconds}
            row |= {"frames": visit.frames, "best_seq": visit.best_seq}
        row |= {"person": left.person, "person_id": left.person_id}
        return row | {"decision": "match"} if left.person_id else row

    def _event_cells(self, event: Result | Left) -> Row:
        times = {"time": self._time(event.time), "captured_at": self._time(event.captured_at)}
        return {"seq": event.seq, "source_id": event.source_id, "origin": event.origin, **times}

    def _time(self, seconds: float) -> str:
        return datetime.fromtimestamp(seconds, UTC).astimezone(self.zone).isoformat(timespec="milliseconds")


def _face_cells(face: FaceReport) -> Row:
    cells: Row = {"face_score": face.score, "quality": face.quality.score, "advice": "; ".join(face.quality.advice)}
    cells |= {"yaw": face.pose.yaw, "pitch": face.pose.pitch, "roll": face.pose.roll}
    if identity := face.identity:
        cells |= {"decision": identity.decision, "person": identity.person, "person_id": identity.person_id}
        cells["similarity"] = identity.candidates[0].score if identity.candidates else None
        cells["threshold"] = identity.threshold
        cells["evidence"] = "; ".join(identity.evidence)
    return cells
