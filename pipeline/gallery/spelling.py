"""Finding a person's name in file names, without keeping the name.

A scan that was not recognised, or was rejected, may still be filed under its subject's name. A forgetting can be
interrupted, or have to wait for a station, so it keeps salted digests of the name's spellings until it is done.
"""

import hashlib
import re
import secrets
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, Self

from msgspec import Struct

from nasion.pipeline.gallery.names import folded_words, name_key

# How surely a name points to one person. Others may share a single word, and a number may be that of a take.
Strength = Literal["several words", "one word", "number"]

_WRITTEN_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa", "đ": "dj"})
# Chinese and Japanese are written without spaces, so each of their characters is a token.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"\d+|[{_UNSPACED}]|[^\d {_UNSPACED}]+")
_LONGEST_FORM = 256


class Run(NamedTuple):
    """The tokens from `start` to just before `end`, written together."""

    start: int
    end: int
    text: str


class Spellings(Struct, frozen=True):
    """Digests of the ways in which a file name may spell one person's names."""

    salt: str
    lengths: frozenset[int]
    digests: dict[str, Strength]

    @classmethod
    def of(cls, names: Iterable[str]) -> Self:
        salt = secrets.token_hex(16)
        forms = {form: _strength(name) for name in names for form in written_forms(name)}
        return cls(salt, frozenset(map(len, forms)), {_digest(salt, form): kind for form, kind in forms.items()})

    def strength(self, form: str) -> Strength | None:
        """How surely a written form points to this person, or None if it is not one of their spellings."""
        return self.digests.get(_digest(self.salt, form)) if len(form) in self.lengths else None

    def include(self, name: str) -> bool:
        return any(map(self.strength, written_forms(name)))


class ForgottenNames:
    """Finds forgotten people's names in file names, and spares those that are better explained by somebody else."""

    def __init__(self, spellings: Sequence[Spellings], enrolled_names: Callable[[], Iterable[str]]) -> None:
        self._spellings = spellings
        self._enrolled_names = enrolled_names
        self._longest = max((length for one in spellings for length in one.lengths), default=0)

    def include(self, name: str) -> bool:
        """Whether a typed name is one of theirs."""
        return any(one.include(name) for one in self._spellings)

    def are_in(self, file_name: str, shows_others: bool = False) -> bool:
        """Whether a file name spells a forgotten person's name.

        `shows_others` says that every face in the scan matched somebody who is still enrolled.
        """
        return any(self._are_in(spelling, shows_others) for spelling in _transcriptions(file_name))

    def _are_in(self, file_name: str, shows_others: bool) -> bool:
        words = _tokens(file_name)
        for run in _runs(words, self._longest):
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
        enrolled = [other for other in _runs(words) if other.text in self._enrolled_forms]
        if any(other.start <= run.start and run.end <= other.end for other in enrolled):
            return False
        if strength != "number":
            return True
        # A number counts where it begins the name of a file or folder, outside another person's folder.
        starts = {0} | {len(_tokens(file_name[: slash.start()])) for slash in re.finditer(r"[/\\]", file_name)}
        return run.start in starts and not any(other.start < run.start for other in enrolled)

    @cached_property
    def _enrolled_forms(self) -> set[str]:
        return {form for name in self._enrolled_names() for form in written_forms(name)}


def file_names_spelling(
    names: Sequence[str], texts: Iterable[str], enrolled_names: Callable[[], Iterable[str]]
) -> set[str]:
    """Those file names of other people's scans that spell one of the names."""
    forms = {form.replace(" ", "") for name in names for form in written_forms(name)}
    forgotten = ForgottenNames([Spellings.of(names)], enrolled_names)
    # Looking for the letters first is several times quicker, and rules out nearly all.
    letters = ((text, "".join(folded_words(spelling))) for text in texts for spelling in _transcriptions(text))
    likely = {text for text, written in letters if any(form in written for form in forms)}
    return {text for text in likely if forgotten.are_in(text, shows_others=True)}


def written_forms(name: str) -> set[str]:
    """A name without its spaces: in plain letters or written out, surname first, and without middle names."""
    forms = set()
    for spelling in _transcriptions(name):
        words = folded_words(spelling)
        orders = [words]
        # A name with digits keeps its word order. Reversed, sim-01 would be found in take_01/sim-02.
        if len(words) > 1 and not any(map(str.isdigit, spelling)):
            orders += [words[turn:] + words[:turn] for turn in range(1, len(words))]
            orders += [[words[0], words[-1]], [words[-1], words[0]]]
        forms |= {run.text for order in orders for run in _runs_from(_TOKEN.findall(" ".join(order)), 0, whole=True)}
    return forms


def _transcriptions(text: str) -> set[str]:
    """The text itself, and with letters such as ü written out as ue."""
    return {text} if text.isascii() else {text, unicodedata.normalize("NFC", name_key(text)).translate(_WRITTEN_OUT)}


def _tokens(text: str) -> list[str]:
    """Words and numbers. They are compared whole, so that forgetting p1 leaves p10 and top1 alone."""
    return _TOKEN.findall(" ".join(folded_words(text)))


def _runs(of_tokens: list[str], longest: int = _LONGEST_FORM) -> Iterator[Run]:
    """Every stretch of consecutive tokens with up to `longest` characters."""
    for start in range(len(of_tokens)):
        for run in _runs_from(of_tokens, start):
            if len(run.text) > longest:
                break
            yield run


def _runs_from(of_tokens: list[str], start: int, whole: bool = False) -> Iterator[Run]:
    text = ""
    for end, token in enumerate(of_tokens[start:], start + 1):
        # Two numbers stay apart, so that p1_1 is not p11.
        text += f" {token}" if text[-1:].isdigit() and token.isdigit() else token
        if not whole or end == len(of_tokens):
            yield Run(start, end, text)


def _strength(name: str) -> Strength:
    words = folded_words(name)
    if all(map(str.isdigit, words)):
        return "number"
    return "several words" if len(words) > 1 else "one word"


def _digest(salt: str, form: str) -> str:
    return hashlib.blake2b((salt + form).encode(), digest_size=8).hexdigest()
