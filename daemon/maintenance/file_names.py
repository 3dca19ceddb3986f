"""Deciding whether a scan's file is named after somebody who was forgotten."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from nasion.daemon.protocol.events import Result
from nasion.pipeline.gallery.spelling import Run, Spellings, Strength, runs, tokens, transcriptions, written_forms

ERASED_CAUSE = "the cause was erased when somebody was forgotten"


class ForgottenNames:
    """Finds forgotten people's names in file names, and spares those that are better explained by somebody else."""

    def __init__(self, spellings: Sequence[Spellings], enrolled_names: Callable[[], Iterable[str]]) -> None:
        self._spellings = spellings
        self._enrolled_names = enrolled_names
        self._longest = max((length for one in spellings for length in one.lengths), default=0)

    def are_in(self, file_name: str, shows_others: bool = False) -> bool:
        """`shows_others` says that every face in the scan matched somebody who is still enrolled."""
        return any(self._are_in(spelling, shows_others) for spelling in transcriptions(file_name))

    def _are_in(self, file_name: str, shows_others: bool) -> bool:
        words = tokens(file_name)
        for run in runs(words, self._longest):
            for spellings in self._spellings:
                strength = spellings.strength(run.text)
                if strength and self._points_to_them(file_name, words, run, strength, shows_others):
                    return True
        return False

    def _points_to_them(
        self, file_name: str, words: list[str], run: Run, strength: Strength, shows_others: bool
    ) -> bool:
        if shows_others and strength != "several words":
            return False
        enrolled = [other for other in runs(words) if other.text in self._enrolled_forms]
        if any(other.start <= run.start and run.end <= other.end for other in enrolled):
            return False
        if strength != "number":
            return True
        # A number counts where it begins the name of a file or folder, outside another person's folder.
        starts = {0} | {len(tokens(file_name[: slash.start()])) for slash in re.finditer(r"[/\\]", file_name)}
        return run.start in starts and not any(other.start < run.start for other in enrolled)

    @cached_property
    def _enrolled_forms(self) -> set[str]:
        return {form for name in self._enrolled_names() for form in written_forms(name)}


def shows_only_enrolled(result: Result) -> bool:
    return bool(result.faces) and all(face.identity and face.identity.person_id for face in result.faces)


def without_file_name(result: Result) -> Result:
    """A rejection's cause and the warnings go too, since they may quote the name."""
    return replace(result, source="", error=result.error and ERASED_CAUSE, warnings=[])
