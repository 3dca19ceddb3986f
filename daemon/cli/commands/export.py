"""`nasion export`."""

import os
from pathlib import Path
from typing import Any

import click

from nasion.daemon import export as exporting
from nasion.daemon.cli import options
from nasion.daemon.cli.galleries import gallery_folder
from nasion.daemon.cli.output import REFUSED, counted, print_json, print_lines, warning_lines
from nasion.pipeline.gallery.database import FILE_NAME


@click.command()
@click.argument("files", nargs=-1, metavar="FILE...")
@click.option("--out", type=options.FOLDER, required=True, help="The folder to write, or to bring up to date.")
@click.option("--sittings", is_flag=True, help="Export the scans of the station's sittings.")
@click.option("--merge", is_flag=True, help="Also join each person's views into one mesh.")
@click.option("--prune", is_flag=True, help="Delete the files of scans from earlier runs that this run is not given.")
@click.option(
    "--equalisation",
    metavar="NAME",
    help="Write 8-bit depth maps, spread by linear, gaussian, exponential or sections.  [default: 16-bit millimetres]",
)
@click.option(
    "--people-from-folders/--no-people-from-folders",
    default=True,
    show_default=True,
    help="Whether the scans' folders are named after people.",
)
@options.reading_options
@options.many_file_options
@options.state_option
@options.gallery_option
@options.json_option
def export(
    files: tuple[str, ...], out: Path, state: Path, gallery: Path | None, as_json: bool, **settings: Any
) -> None:
    """Export scan files, or folders of them, for a study: meshes, depth maps, measurements and a contact sheet.

    The exit status is 2 if any scan could not be exported.
    """
    if not files and not settings["sittings"]:
        raise click.UsageError("Give scan files or folders, or --sittings.")
    if gallery is None and os.access(gallery_folder(state, None) / FILE_NAME, os.F_OK):
        gallery = gallery_folder(state, None)
    progress = None if as_json else _print_progress
    done = exporting.export(files, out, state=state, gallery=gallery, progress=progress, **settings)
    if as_json:
        rows = {row["name"]: row for row in done.rows}
        for scan in done.scans:
            row = rows.get(scan.name, {})
            print_json(vars(scan) | {"person": row.get("person") or None, "doubts": row.get("doubts") or None})
    else:
        print_lines(_summary(done))
    if any(scan.error for scan in done.scans):
        raise click.exceptions.Exit(REFUSED)


def _print_progress(scan: exporting.ExportedScan) -> None:
    if scan.error:
        print_lines([f"{scan.source}: refused: {scan.error}"], err=True)
    elif not scan.reused:
        print_lines([f"{scan.source}: exported as {scan.name}"])


def _summary(done: exporting.Export) -> list[str]:
    # This loads compiled code, which printing the command's help does not need.
    from nasion.pipeline.geometry.resolution import LASER_NOISE_MM

    people = {row["person"] for row in done.rows} - {""}
    counts = {
        "up to date already": sum(scan.reused for scan in done.scans),
        "from earlier runs only": len(done.rows) - sum(scan.name is not None for scan in done.scans),
    }
    notes = "".join(f", {count:,} {note}" for note, count in counts.items() if count)
    lines = warning_lines(dict.fromkeys(warning for scan in done.scans for warning in scan.warnings))
    lines += [f"Check {row['name']}: {row['doubts']}." for row in done.rows if row["doubts"]]
    if noisy := sum(row["noise_mm"] > LASER_NOISE_MM for row in done.rows):
        noise = f"over {LASER_NOISE_MM} mm of noise (noise_mm in faces.csv), as from a depth camera"
        lines.append(f"Distances can be off by several millimetres in {counted(noisy, 'scan')} with {noise}.")
    content = f"{counted(len(done.rows), 'scan')} of {counted(len(people), 'person', 'people')}"
    lines.append(f"{done.folder} holds {content}{notes}.")
    if done.merged:
        lines.append(f"It has a merged mesh for {counted(len(done.merged), 'person', 'people')}.")
    return [*lines, f"Open {done.folder / 'index.html'} to look them over."]
