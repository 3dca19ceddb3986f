"""Results as CSV for a spreadsheet: a row a face, and one for a result that has none."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import datetime

from nasion.daemon.protocol.events import Result
from nasion.pipeline.gallery.names import spreadsheet_text

COLUMNS = (
    *("seq", "time", "source_id", "source", "origin", "decision", "person", "person_id", "similarity", "threshold"),
    *("face", "face_score", "quality", "yaw", "pitch", "roll", "advice", "error"),
)


def csv_text(results: Iterable[Result], heading: bool) -> str:
    """The heading comes after a byte-order mark, without which Excel garbles names."""
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    if heading:
        text.write("\ufeff")
        writer.writeheader()
    for result in results:
        for row in _rows(result):
            writer.writerow({key: spreadsheet_text(cell) if type(cell) is str else cell for key, cell in row.items()})
    return text.getvalue()


def _rows(result: Result) -> Iterator[dict[str, object]]:
    shared = {
        "seq": result.seq,
        "time": datetime.fromtimestamp(result.time).astimezone().isoformat(timespec="milliseconds"),
        "source_id": result.source_id,
        "source": result.source,
        "origin": result.origin,
        "error": result.error,
    }
    if not result.faces:
        yield {**shared, "decision": "no_face" if result.error is None else "rejected"}
    for number, face in enumerate(result.faces):
        row = {**shared, "face": number, "face_score": face.score, "quality": face.quality.score}
        row |= {"yaw": face.pose.yaw, "pitch": face.pose.pitch, "roll": face.pose.roll}
        row["advice"] = "; ".join(face.quality.advice)
        if identity := face.identity:
            row |= {"decision": identity.decision, "person": identity.person, "person_id": identity.person_id}
            row["similarity"] = identity.candidates[0].score if identity.candidates else None
            row["threshold"] = identity.threshold
        yield row
