"""`export`, which takes scans through every step to a finished folder."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nasion.daemon.batch.inputs import ReadOptions
from nasion.daemon.batch.job import FindFaces
from nasion.daemon.batch.runner import BatchOptions
from nasion.daemon.export import people
from nasion.daemon.export.folder import CONTENTS, SHEET, TABLE, ExportFolder, open_folder
from nasion.daemon.export.job import METHOD, ExportJob
from nasion.daemon.export.merging import current_merged, merge_missing, merged_file
from nasion.daemon.export.review import Reviewed, review
from nasion.daemon.export.sheet import contact_sheet
from nasion.daemon.export.sources import ExportInput, file_sources, sitting_sources, stamp_of
from nasion.daemon.export.table import table_csv, table_row
from nasion.daemon.export.updating import ExportedScan, prune_scans, update_scans
from nasion.daemon.storage.copies import note_copy
from nasion.daemon.storage.json_files import write_private
from nasion.daemon.storage.state_folder import StateFolder, default_state
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.gallery import Gallery
from nasion.pipeline.gallery.identifier import Identifier
from nasion.pipeline.methods import Verifier


@dataclass(frozen=True, repr=False)
class Export:
    """A finished export.

    `scans` are this run's, in order. `rows` are those of `faces.csv`, which covers earlier runs into the `folder`
    too; `pandas.DataFrame` takes them. `merged` is each person's merged mesh.
    """

    folder: Path
    scans: list[ExportedScan]
    rows: list[dict[str, Any]]
    merged: dict[str, Path]

    def __repr__(self) -> str:
        doubtful = sum(bool(row["doubts"]) for row in self.rows)
        refused = sum(scan.error is not None for scan in self.scans)
        return f"Export({self.folder}: {len(self.rows)} exported, {doubtful} doubtful, {refused} refused)"


def export(
    files: str | Path | Iterable[str | Path | ExportInput],
    out: str | Path,
    *,
    sittings: bool = False,
    merge: bool = False,
    prune: bool = False,
    equalisation: str | None = None,
    people_from_folders: bool = True,
    state: str | Path | None = None,
    gallery: str | Path | None = None,
    reading: ReadOptions | None = None,
    batch: BatchOptions | None = None,
    progress: Callable[[ExportedScan], None] | None = None,
) -> Export:
    """Export scan files, or folders of them, to the folder `out`. Scans that are already there are not done again.

    `sittings` adds the scans of the sittings of the station in `state`, which also notes the export for `forget`.
    `merge` joins each person's views. `prune` deletes the files of scans from earlier runs that this one lacks.
    `equalisation` makes the depth maps 8-bit, spread by one of Conde's functions, such as "gaussian".
    `gallery` is a gallery's folder, which names the scans that no sitting or folder does.
    `reading` says how files are read, and `batch` how many cores or which Dask cluster to use.
    `progress` is called after each scan. A scan that cannot be exported is reported in the result, not raised.
    """
    out = Path(out)
    batch = batch or BatchOptions()
    station = StateFolder(Path(state or default_state()))
    sources = file_sources([files] if isinstance(files, str | Path) else files, [out / name for name in CONTENTS])
    sources += sitting_sources(station) if sittings else []
    if not sources:
        raise NasionError(f"there are no scans to export, apart from what an earlier export wrote in {out}")
    if prune and (absent := [source.shown for source in sources if not any(stamp_of(source.place))]):
        # A mistyped name would otherwise delete every scan that it was meant to keep.
        raise NasionError(f"{absent[0]} cannot be found, so nothing is pruned")
    if equalisation is not None:
        from nasion.pipeline.verification.conde.equalisation import parse_equalisation

        equalisation = str(parse_equalisation(equalisation))
    enrolled = _Enrolled(Path(gallery) if gallery else None)
    finding = FindFaces.of(reading or ReadOptions(), methods=[METHOD], calibrations=enrolled.calibrations)
    with open_folder(out) as folder:
        note_copy(station, "export", out)
        scans = update_scans(folder, sources, ExportJob(finding, equalisation), batch, progress)
        if prune:
            prune_scans(folder, sources)
        reviewed = _review(folder, finding.verifier(METHOD), enrolled, people_from_folders)
        rows = [table_row(scan) for scan in reviewed]
        write_private(out / TABLE, table_csv(rows))
        merged = current_merged(folder, reviewed)
        refusals = {scan.source: scan.error for scan in scans if scan.error}
        try:
            if merge:
                merge_missing(folder, reviewed, merged, batch.cores)
        finally:
            # The scans are exported even if merging fails or is stopped, so they get their contact sheet.
            write_private(out / SHEET, contact_sheet(out.resolve().name, reviewed, refusals, merged))
    return Export(out, scans, rows, {person: merged_file(folder, mesh.name) for person, mesh in merged.items()})


class _Enrolled:
    """What an export needs of a gallery, read at the start so that a mistyped folder is refused before any work."""

    def __init__(self, folder: Path | None) -> None:
        self.snapshot = None
        self.names: dict[str, str] = {}
        if folder:
            with Gallery(folder, create=False) as gallery:
                gallery.check_samples()
                self.snapshot = gallery.snapshot(METHOD)
                self.names = gallery.names()
        self.calibrations = self.snapshot.calibrations if self.snapshot else {}


def _review(folder: ExportFolder, verifier: Verifier, enrolled: _Enrolled, use_folders: bool) -> list[Reviewed]:
    records = folder.in_order()
    names: Sequence[str | None] = [None] * len(records)
    if enrolled.snapshot:
        names = people.enrolled_people(records, Identifier(enrolled.snapshot, verifier=verifier), enrolled.names)
    filings = people.file_scans(records, people.stated_people(records, use_folders), names, verifier)
    return list(map(review, records, filings))
