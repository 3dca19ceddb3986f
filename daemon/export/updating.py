"""Bringing the scans in an export's folder up to date, doing only those that are new or have changed."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from nasion.daemon.batch.cache import installed_version, scan_version
from nasion.daemon.batch.runner import BatchOptions, run_files
from nasion.daemon.export.folder import ExportFolder, Origin
from nasion.daemon.export.job import ExportJob, ScanFiles, digest_of
from nasion.daemon.export.sources import ExportInput, new_names, stamp_of
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import printable


@dataclass(frozen=True)
class ExportedScan:
    """What became of one scan file: the `name` of its files, or an `error`.

    `reused` says that the files were up to date. `warnings` say that the picture model was needed and is missing.
    """

    source: str
    error: str | None = None
    name: str | None = None
    reused: bool = False
    warnings: Sequence[str] = ()


def update_scans(
    folder: ExportFolder,
    sources: Sequence[ExportInput],
    job: ExportJob,
    batch: BatchOptions,
    progress: Callable[[ExportedScan], None] | None,
) -> list[ExportedScan]:
    """Export each source that the folder does not already hold as it is now. The answers are in the sources' order."""
    settings = repr((job, installed_version()))
    origins = [_origin(source, settings) for source in sources]
    _remove_superseded(folder, origins)
    names = _names(folder, sources)
    scans: dict[int, ExportedScan] = {}

    def finish(number: int, error: str | None = None, reused: bool = False, warnings: Sequence[str] = ()) -> None:
        scans[number] = ExportedScan(sources[number].shown, error, None if error else names[number], reused, warnings)
        if progress:
            progress(scans[number])

    for number, (name, origin) in enumerate(zip(names, origins, strict=True)):
        record = folder.records.get(name)
        if record and origin.key == record.origin.key and folder.is_complete(name):
            if origin != record.origin:
                folder.save(replace(record, origin=origin))
            finish(number, reused=True)
    waiting = [number for number in range(len(sources)) if number not in scans]
    results = run_files(job, [str(sources[number].path) for number in waiting], ScanFiles, batch, bool(progress))
    for result, number in zip(results, waiting, strict=True):
        if result.value:
            folder.add(names[number], origins[number], result.value)
        finish(number, result.error, warnings=result.value.model_warnings if result.value else ())
    return [scans[number] for number in range(len(sources))]


def prune_scans(folder: ExportFolder, sources: Sequence[ExportInput]) -> None:
    """Delete the files of every scan but these."""
    kept = {source.place for source in sources}
    for record in folder.in_order():
        if record.origin.place not in kept:
            folder.remove(record.name)


def _origin(source: ExportInput, settings: str) -> Origin:
    try:
        version = scan_version(source.place)
    except (OSError, NasionError):
        # Reading the scan will report the cause.
        version = []
    return Origin(
        path=os.fsencode(source.place),
        shown=printable(source.shown),
        folder=os.fsencode(source.folder or ""),
        person=source.person and printable(source.person),
        shot=source.shot and printable(source.shot),
        stamp=stamp_of(source.place),
        key=hashlib.sha256(ascii((settings, version)).encode()).hexdigest(),
    )


def _remove_superseded(folder: ExportFolder, origins: Sequence[Origin]) -> None:
    """Remove earlier scans that would otherwise count twice: a file that was moved, and a sitting's retaken shot."""
    people = {origin.path: origin.person for origin in origins}
    shots = {(origin.place.parent, origin.shot) for origin in origins if origin.shot and not origin.folder}
    by_stamp = defaultdict(list)
    for origin in origins:
        by_stamp[origin.stamp].append(origin)
    for record in folder.in_order():
        earlier = record.origin
        if earlier.path in people:
            # Its files are named after the person, who may have been renamed in order to hide that name.
            if earlier.person not in (None, people[earlier.path]):
                folder.remove(record.name)
            continue
        twins = [origin.place for origin in by_stamp[earlier.stamp]]
        if os.path.exists(earlier.place):  # noqa: PTH110 (this one answers for a path that may not be looked at)
            is_moved = any(twin.samefile(earlier.place) for twin in twins)
        else:
            is_moved = any(digest_of(twin) == record.measured.digest for twin in twins)
        if is_moved or (not earlier.folder and (earlier.place.parent, earlier.shot) in shots):
            folder.remove(record.name)


def _names(folder: ExportFolder, sources: Sequence[ExportInput]) -> list[str]:
    """A scan keeps the name that an earlier run gave it."""
    names = {record.origin.place: name for name, record in folder.records.items()}
    new = [source for source in sources if source.place not in names]
    names |= zip((source.place for source in new), new_names(new, folder.records), strict=True)
    return [names[source.place] for source in sources]
