"""`index.html`: a contact sheet of an export, with what needs a look at the top."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from nasion.daemon.export.merging import MergedMesh
from nasion.daemon.export.review import Reviewed
from nasion.pipeline.gallery.names import name_key, printable
from nasion.pipeline.support.files import natural_key


def contact_sheet(
    title: str, scans: Sequence[Reviewed], refusals: Mapping[str, str], merged: Mapping[str, MergedMesh]
) -> bytes:
    """The page. `refusals` are the causes, by file, for the scans that this run could not export."""
    by_person = defaultdict(list)
    for scan in sorted(scans, key=lambda scan: natural_key(name_key(scan.filing.person))):
        by_person[scan.filing.person].append(scan)
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("sheet.jinja").render(
        title=printable(title),
        by_name={scan.record.name: scan for scan in scans},
        misfiled=[scan for scan in scans if scan.filing.misfiling],
        doubtful=[scan for scan in scans if scan.doubts and not scan.filing.misfiling],
        refusals={printable(source): printable(cause) for source, cause in refusals.items()},
        people={person: own for person, own in by_person.items() if person},
        merged=merged,
    )
    return page.encode()
