"""Finding the faces in labelled scan files."""

from collections.abc import Sequence

from nasion.daemon.batch.job import FindFaces, Found
from nasion.daemon.batch.results import FileResult
from nasion.daemon.batch.runner import BatchOptions, run_files
from nasion.pipeline.analysis import DescribedFace
from nasion.pipeline.errors import NasionError
from nasion.pipeline.metrics.trials import LabelledScan


def analyse_scans(job: FindFaces, scans: Sequence[LabelledScan], batch: BatchOptions) -> list[FileResult[Found]]:
    """Each scan's faces, or why it was refused. At least one has to show a face."""
    files = list(run_files(job, [scan.source for scan in scans], Found, batch, prints=False))
    if not any(map(best_face, files)):
        source, cause = failures(files)[0]
        raise NasionError(f"no face was found in any scan. The first is {source}: {cause}")
    return files


def best_face(file: FileResult[Found]) -> DescribedFace | None:
    """The face that a scan is evaluated by, or None if the scan was refused or shows none."""
    return file.value.faces[0] if file.value and file.value.faces else None


def failures(files: Sequence[FileResult[Found]]) -> list[tuple[str, str]]:
    """Each scan that gave no face, and why."""
    return [(file.source, _cause(file)) for file in files if not best_face(file)]


def _cause(file: FileResult[Found]) -> str:
    warnings = file.value.warnings if file.value else []
    return file.error or " ".join(warnings) or "no face was found"
