"""A scan that was not recognised, or was rejected, may still be filed under its subject's name."""

import re
import unicodedata
from collections.abc import Callable

from msgspec.structs import replace

from nasion.daemon.protocol.events import Result
from nasion.pipeline.gallery.names import name_key

_ACCENTS = dict.fromkeys(range(0x300, 0x370))
_UMLAUT = "\u0308"


def speller(name: str) -> Callable[[str], bool]:
    """A test of whether a file's name spells a person's: with or without accents, and also surname first."""
    letters = unicodedata.normalize("NFKD", name_key(name))
    forms = set()
    for spelling in letters, letters.replace(_UMLAUT, "e"):
        words = re.findall(r"[^\W_]+", spelling.translate(_ACCENTS))
        # Turned round, sim-01 would be found in take_01/sim-02.
        for turn in range(1 if any(map(str.isdigit, spelling)) else len(words)):
            # Whole words only, so that forgetting p1 leaves p10 alone. A number may follow letters, as in maria2.wrl.
            ending = r"(?![^\W_])" if words[turn - 1][-1].isdigit() else r"(?![^\W\d_])"
            forms.add(r"(?<![^\W_])" + r"[\W_]*".join(words[turn:] + words[:turn]) + ending)
    pattern = re.compile("|".join(forms) or re.escape(letters.translate(_ACCENTS) or letters))
    return lambda file_name: bool(
        pattern.search(unicodedata.normalize("NFKD", name_key(file_name)).translate(_ACCENTS))
    )


def without_file_name(result: Result) -> Result:
    """A rejection's cause goes too, since it may quote the name."""
    return replace(result, source="", error=result.error and "the cause was erased when somebody was forgotten")
