"""People's names, and other text of users that has to stay text wherever it is shown."""

import re
import unicodedata

from nasion.pipeline.errors import NasionError

LONGEST_NAME = 200
# Controls, direction overrides, line separators and undecodable bytes can all forge or hide part of a line.
_UNSAFE_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}
# Persian and the scripts of India are spelled with these.
_JOINERS = "\u200c\u200d"
# Invisible characters that are often pasted along with a name.
_STRAYS = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u00ad\u2060"))
# Letters that Unicode does not decompose into a plain letter and an accent, and then apostrophes and accents.
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ŧ": "t", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
    | dict.fromkeys("'`\u2018\u2019\u02bb\u02bc")
    | dict.fromkeys(map(chr, range(0x300, 0x370)))
)


def clean_name(text: str) -> str:
    """A name as it is stored: composed, with single spaces."""
    if len(text) > LONGEST_NAME:
        raise NasionError(f"a name has at most {LONGEST_NAME} characters")
    name = " ".join(unicodedata.normalize("NFC", text.translate(_STRAYS)).split())
    if not name_key(name):
        raise NasionError("a name cannot be empty")
    if printable(name) != name:
        raise NasionError(f'the name "{printable(name)}" holds a control character or is not valid text')
    return name


def name_key(name: str) -> str:
    """The key by which names are compared. Case, spacing and Unicode form do not change it."""
    seen = name.translate(_STRAYS | dict.fromkeys(map(ord, _JOINERS)))
    return " ".join(unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", seen).casefold()).split())


def folded_words(text: str) -> list[str]:
    """The words of a text as somebody would type them: in lower case, in plain letters and without apostrophes."""
    if text.isascii():
        return re.findall("[a-z0-9]+", text.lower().translate(_PLAIN_LETTERS))
    # The acute accent, typed for an apostrophe, would decompose into a space.
    letters = unicodedata.normalize("NFKD", name_key(text.replace("\u00b4", ""))).translate(_PLAIN_LETTERS)
    words = "".join(letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in letters)
    return unicodedata.normalize("NFC", words).split()


def printable(text: str) -> str:
    """Text for a terminal or a page, with whatever could act on it spelled as an escape."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in _UNSAFE_CATEGORIES and character not in _JOINERS
        else character
        for character in text
    )


def spreadsheet_text(text: str) -> str:
    """Text for a CSV cell, which a spreadsheet will not run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
