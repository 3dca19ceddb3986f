"""`merged/`: one mesh for each person, kept in step with that person's scans."""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from msgspec import Struct

from nasion import drivers
from nasion.daemon.batch.executors import on_cores
from nasion.daemon.batch.results import attempt
from nasion.daemon.batch.runner import with_progress
from nasion.daemon.export.folder import MERGED, RECORDS, ExportFolder, Record
from nasion.daemon.export.review import Reviewed
from nasion.daemon.export.sources import claim_name, safe_name
from nasion.daemon.storage.json_files import read_stored, write_private, write_stored
from nasion.drivers.formats.encoders import ply_bytes
from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import name_key
from nasion.pipeline.scan import Mesh
from nasion.pipeline.support.files import file_errors

# Further views add little to a face's surface, and each costs a registration.
MOST_VIEWS = 16
_INDEX = "merged.json"


class MergedMesh(Struct, frozen=True):
    """A person's mesh in `merged/NAME.ply`. It lies in the face axes of the first of the scans that were `used`."""

    name: str
    used: list[str]
    left_out: list[str]
    key: str


class _MergedMeshes(Struct):
    by_person: dict[str, MergedMesh]
    version: int = 1


def current_merged(folder: ExportFolder, scans: Sequence[Reviewed]) -> dict[str, MergedMesh]:
    """The merged meshes by person, after deleting each one whose scans have changed."""
    views = _views_by_person(scans)
    index = folder.path / RECORDS / _INDEX
    meshes = read_stored(index, _MergedMeshes, "a list of merged meshes").by_person if index.exists() else {}
    for person, mesh in list(meshes.items()):
        file = merged_file(folder, mesh.name)
        if mesh.key != _key(views.get(person, [])) or not file.exists():
            with file_errors(file, "cannot be deleted"):
                file.unlink(missing_ok=True)
            del meshes[person]
            write_stored(index, _MergedMeshes(meshes))
    return meshes


def merge_missing(folder: ExportFolder, scans: Sequence[Reviewed], meshes: dict[str, MergedMesh], cores: int) -> None:
    """Make a merged mesh for each person who has none, and add it to `meshes`."""
    views = {person: own for person, own in _views_by_person(scans).items() if person not in meshes}
    names = {name_key(mesh.name) for mesh in meshes.values()}
    people = {merged_file(folder, claim_name(safe_name(person), names)): person for person in views}

    def merge(file: Path) -> MergedMesh:
        return _merge(folder, file, views[people[file]])

    files = list(map(str, people))
    # A process that has loaded Open3D may have started its threads, and then cannot be forked safely.
    if cores > 1 and len(files) > 1 and "open3d" not in sys.modules:
        results = on_cores(merge, files, cores)
    else:
        results = (attempt(merge, file) for file in files)
    failures = []
    for result in with_progress(results, len(files), "People"):
        person = people[Path(result.source)]
        if result.value:
            meshes[person] = result.value
            write_stored(folder.path / RECORDS / _INDEX, _MergedMeshes(meshes))
        else:
            failures.append(f"the views of {person} cannot be merged: {result.error}")
    if failures:
        raise NasionError(failures[0] + (f" (and {len(failures) - 1} more failed)" if failures[1:] else ""))


def merged_file(folder: ExportFolder, name: str) -> Path:
    return folder.path / MERGED / f"{name}.ply"


def _views_by_person(scans: Sequence[Reviewed]) -> dict[str, list[Record]]:
    """Each person's scans, the best first, without those that may show somebody else or are at a wrong scale."""
    views = defaultdict(list)
    for scan in sorted(scans, key=lambda scan: -scan.record.measured.report.quality.score * scan.record.measured.share):
        if scan.filing.person and not scan.filing.misfiling and not scan.record.measured.report.quality.fault:
            views[scan.filing.person].append(scan.record)
    # A hand or a movement would spoil the surface, so such a scan is used only if the person has no other.
    return {person: [record for record in own if _is_sound(record)] or own for person, own in views.items()}


def _is_sound(record: Record) -> bool:
    fitness = record.measured.report.quality.fitness
    return fitness is None or {"cover", "movement"}.isdisjoint(fitness.defects)


def _key(views: Sequence[Record]) -> str:
    return hashlib.sha256(repr([(record.name, record.origin.key) for record in views]).encode()).hexdigest()


def _merge(folder: ExportFolder, file: Path, views: Sequence[Record]) -> MergedMesh:
    from nasion.pipeline.morphometry.merge import merge_views

    aligned = [folder.file("aligned", view.name) for view in views[:MOST_VIEWS]]
    merged = merge_views([cast(Mesh, drivers.read_scan(path, "mm")) for path in aligned])
    mesh = merged.mesh
    write_private(file, ply_bytes(mesh.points, mesh.triangles, mesh.colours))
    used = [views[number].name for number in merged.used]
    return MergedMesh(file.stem, used, [view.name for view in views if view.name not in used], _key(views))
