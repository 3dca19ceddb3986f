"""An exported scan with its person, and the doubts that somebody should look into before using it."""

from dataclasses import dataclass

from nasion.daemon.export.folder import Record
from nasion.daemon.export.people import Filing
from nasion.daemon.export.sources import stamp_of

# A profile still shows more of the template mesh than this.
_LEAST_SHARE = 0.3


@dataclass(frozen=True)
class Reviewed:
    """A scan with its person and its doubts. `doubts` are sentences, with a likely misfiling first."""

    record: Record
    filing: Filing
    doubts: list[str]


def review(record: Record, filing: Filing) -> Reviewed:
    """Gather a scan's doubts. A turned head is no doubt, since a study may ask for one."""
    measured = record.measured
    doubts = [filing.misfiling] if filing.misfiling else []
    if not filing.person and not measured.report.quality.fault:
        doubts.append("it is too poor to tell whose face it shows")
    if measured.face_count > 1:
        doubts.append(f"it shows {measured.face_count} faces, and only the clearest was exported")
    if fitness := measured.report.quality.fitness:
        defects = {
            "holes": "the face has large holes",
            "cover": "something covers part of the face",
            "movement": f"the head moved by {fitness.movement_mm:.1f} mm during the scan",
        }
        doubts += [sentence for defect, sentence in defects.items() if defect in fitness.defects]
    if measured.share < _LEAST_SHARE:
        doubts.append(f"only {measured.share:.0%} of the template mesh was measured")
    if (stamp := stamp_of(record.origin.place)) != record.origin.stamp:
        gone = "its scan is no longer there, and --prune deletes its files"
        doubts.append("its scan has changed since it was exported" if any(stamp) else gone)
    return Reviewed(record, filing, doubts + measured.warnings)
