"""`faces.csv`: a row of measurements for each exported face."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from nasion.daemon.export.review import Reviewed
from nasion.pipeline.gallery.names import spreadsheet_text
from nasion.pipeline.morphometry.measurements import DISTANCES, STUDY_LANDMARKS, distances_mm

COLUMNS = (
    *("name", "source", "person", "person_from", "shot", "doubts", "quality", "fit_for_study", "measured_share"),
    "noise_mm",
    *("yaw", "pitch", "roll"),
    *(f"{distance}_mm" for distance in DISTANCES),
    *(f"{landmark}_{axis}" for landmark in STUDY_LANDMARKS for axis in "xyz"),
    "estimated_landmarks",
    *(f"transform_{row}{column}" for row in range(4) for column in range(4)),
)


def table_row(scan: Reviewed) -> dict[str, Any]:
    """A scan's value for each of the `COLUMNS`."""
    origin, measured = scan.record.origin, scan.record.measured
    quality, pose = measured.report.quality, measured.report.pose
    values = (
        *(scan.record.name, origin.shown, scan.filing.person, scan.filing.person_from, origin.shot or ""),
        *("; ".join(scan.doubts), quality.score, quality.fitness and quality.fitness.fit, round(measured.share, 3)),
        round(measured.noise_mm, 2),
        *(pose.yaw, pose.pitch, pose.roll),
        *(round(distance, 2) for distance in distances_mm(measured.landmarks).values()),
        *(round(value, 2) for landmark in STUDY_LANDMARKS for value in measured.landmarks[landmark]),
        " ".join(measured.estimated),
        *(round(value, 7) for row in measured.transform for value in row),
    )
    return dict(zip(COLUMNS, values, strict=True))


def table_csv(rows: Iterable[dict[str, Any]]) -> bytes:
    """The rows as a file that a spreadsheet opens safely. Without the byte-order mark, Excel garbles names."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    writer.writerows(
        [spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row.values()] for row in rows
    )
    content = text.getvalue()
    # Plain ASCII needs no mark, and many CSV readers would take one for part of the first column's name.
    return content.encode("ascii" if content.isascii() else "utf-8-sig")
