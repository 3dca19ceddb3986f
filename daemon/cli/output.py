"""How commands print what came of their files, and how they end."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
import msgspec

from nasion.daemon.batch.results import FileResult, Value
from nasion.pipeline.gallery.names import printable
from nasion.pipeline.models import pretrained
from nasion.pipeline.report import FaceReport, Identity

REFUSED = 2


class Faces(msgspec.Struct, frozen=True):
    """What a command says about one file that it could read."""

    warnings: list[str]
    faces: list[FaceReport]


def print_json(value: Any) -> None:
    # The standard encoder can also spell a file name that is not valid UTF-8.
    click.echo(json.dumps(msgspec.to_builtins(value)))


def print_lines(lines: Iterable[str], err: bool = False) -> None:
    click.echo("\n".join(map(printable, lines)), err=err)


def print_outcomes(
    outcomes: Iterable[FileResult[Value]],
    as_json: bool,
    lines: Callable[[Value], list[str]],
    blank: dict[str, Any] | None = None,
) -> None:
    """Print each outcome as it comes, and exit with status 2 if any file was refused.

    In JSON a value's fields follow `source` and `error`, and `blank` stands for those of a refused file. Otherwise
    the first of its `lines` follows the file's name.
    """
    refused = False
    told_of_missing_model = False
    for outcome in outcomes:
        refused |= outcome.error is not None
        if as_json:
            fields = blank or {} if outcome.value is None else msgspec.to_builtins(outcome.value)
            print_json({"source": outcome.source, "error": outcome.error, **fields})
        elif outcome.value is None:
            print_lines([f"{outcome.source}: refused: {outcome.error}"], err=True)
        else:
            first, *others = lines(outcome.value)
            if told_of_missing_model:
                others = [line for line in others if pretrained.MISSING not in line]
            told_of_missing_model |= any(pretrained.MISSING in line for line in others)
            print_lines([f"{outcome.source}: {first}", *(f"  {line}" for line in others)])
    if refused:
        raise click.exceptions.Exit(REFUSED)


def print_faces(outcomes: Iterable[FileResult[Faces]], as_json: bool) -> None:
    def lines(found: Faces) -> list[str]:
        return face_lines(found.faces) + warning_lines(found.warnings)

    print_outcomes(outcomes, as_json, lines, {"warnings": [], "faces": []})


def warning_lines(warnings: Iterable[str]) -> list[str]:
    return [f"warning: {warning}" for warning in warnings]


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows in columns that are as wide as their widest cell. The first row is the heading."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print_lines("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def face_lines(faces: list[FaceReport]) -> list[str]:
    """A scan's faces as text: who was seen, then each face's place, quality and most alike people."""
    verdicts = [_verdict(face.identity) for face in faces if face.identity]
    lines = [", ".join(verdicts) or (counted(len(faces), "face") if faces else "no face")]
    for face in faces:
        tip, pose = ", ".join(str(round(value)) for value in face.landmarks["nose_tip"]), face.pose
        advice = f" ({', '.join(face.quality.advice)})" if face.quality.advice else ""
        lines.append(
            f"nose at ({tip}) mm, yaw {round(pose.yaw)}°, pitch {round(pose.pitch)}°, roll {round(pose.roll)}°, "
            f"score {face.score:.2f}, quality {face.quality.score:.2f}{advice}"
        )
        if face.identity and face.identity.candidates and face.identity.evidence:
            scores = ", ".join(f"{candidate.person} {candidate.score:.2f}" for candidate in face.identity.candidates)
            evidence = " and ".join(face.identity.evidence)
            lines.append(f"  {scores} (by {evidence}; a match needs {face.identity.threshold:.2f})")
    return lines


def _verdict(identity: Identity) -> str:
    return identity.person or identity.decision + (f" ({identity.reason})" if identity.reason else "")
