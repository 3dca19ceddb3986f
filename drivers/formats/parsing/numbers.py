"""Parsing numbers in text, quickly. The loops that share `_decimal` are all here: see `support.compiled`.

Every loop checks each read against the end of the text and each write against its array's size. Positions are
unsigned, which spares numba's test for negative indices.
"""

from string import ascii_letters, hexdigits
from typing import Any

import numpy as np
from numba import boolean, float64, int32, int64, uint8, uint64

from nasion.drivers.formats.errors import not_a_number
from nasion.drivers.formats.parsing.limits import NUMBERS, PICTURE_PIXELS, TRIANGLES, Limit
from nasion.pipeline.support.arrays import Floats, Ints
from nasion.pipeline.support.compiled import helper, kernel, reads, writes

TAB, LF, CR, SPACE, QUOTE, HASH, PLUS, COMMA, MINUS, DOT, SLASH, ZERO, BACKSLASH = b'\t\n\r "#+,-./0\\'
_A, _D, _E, _F, _I, _M, _N, _Q, _U, _X, _Z = b"adefimnquxz"
_LOWER, _NINE = 32, ord("9")
_ONE = np.uint64(1)
_POWERS = 10.0 ** np.arange(309)
# Tables by byte, since a processor cannot foresee whether a digit or a letter comes next in a hexadecimal number.
_HEX_DIGITS = np.array([int(chr(byte), 16) if chr(byte) in hexdigits else 16 for byte in range(256)], np.uint8)
_GAP, _NUMERAL, _LETTER, _OTHER = range(4)
_KINDS = np.full(256, _OTHER, np.uint8)
_KINDS[[*range(SPACE + 1), COMMA]] = _GAP
_KINDS[list(b"+-./0123456789")] = _NUMERAL
_KINDS[list(ascii_letters.encode())] = _LETTER
NO_SUCH_POINT = 2**31 - 1


def as_array(text: bytes) -> Ints:
    return np.frombuffer(text, np.uint8)


def room_for(characters: int, dtype: Any) -> Any:
    """An array for as many numbers as can be written in so many characters. Pages that stay unused cost nothing."""
    return np.empty(min(characters // 2 + 2, NUMBERS.most + 1), dtype)


def floats(text: bytes, start: int = 0, stop: int | None = None) -> Floats:
    """The numbers in a stretch of text, parted by white space, commas and `#` comments."""
    return _floats_and_rows(text, start, len(text) if stop is None else stop, np.empty(0, np.int32))[0]


def rows(text: bytes, start: int = 0) -> tuple[Floats, Ints]:
    """Parse the numbers of a text, as `floats` does, and say where each line's numbers begin.

    The second array has an index for each line that holds numbers, and then the count of all the numbers.
    """
    return _floats_and_rows(text, start, len(text), room_for(len(text) - start + 2, np.int32))


def _floats_and_rows(text: bytes, start: int, stop: int, row_starts: Ints) -> tuple[Floats, Ints]:
    check_count(text, start, stop, NUMBERS, 1)
    values = room_for(stop - start, np.float64)
    count, row_count, position = _floats(as_array(text)[:stop], start, values, row_starts)
    NUMBERS.check(count)
    if position < stop:
        raise not_a_number(text, position)
    return values[:count], row_starts[:row_count]


def indices(text: bytes, start: int, stop: int) -> Ints:
    """Whole numbers as VRML writes them. One too large for int32 becomes `NO_SUCH_POINT`."""
    check_count(text, start, stop, TRIANGLES, 4)
    return _whole_numbers(text, start, stop, NO_SUCH_POINT)


def packed_pixels(text: bytes, start: int, stop: int) -> Ints:
    """The numbers of a VRML image, as int32 whose four bytes are a pixel's."""
    check_count(text, start, stop, PICTURE_PIXELS, 1)
    return _whole_numbers(text, start, stop, 2**32 - 1)


def _whole_numbers(text: bytes, start: int, stop: int, largest: int) -> Ints:
    values = room_for(stop - start, np.int32)
    count, position = _integers(as_array(text)[:stop], start, largest, values)
    if position < stop:
        raise not_a_number(text, position)
    return values[:count]


def check_count(text: bytes, start: int, stop: int, limit: Limit, numbers_each: int) -> None:
    """Refuses a list that is past a limit, before any memory is spent on it. Only a very long one is counted."""
    if stop - start <= 2 * numbers_each * limit.most:
        return
    count = 0
    step = 2**18
    for first in range(start, stop, step):
        stretch = as_array(text)[first : min(first + step + 1, stop)]
        gaps = (stretch <= SPACE) | (stretch == COMMA)
        count += int(np.count_nonzero(gaps[1:] > gaps[:-1]))
        limit.check(count // numbers_each)


def end_of_numbers(text: bytes, start: int) -> int:
    """Where a run of numbers without brackets ends, such as an inline texture's."""
    return _end_of_numbers(as_array(text), start)


@helper
def _end_of_line(text: Ints, at: Any) -> Any:
    while at < uint64(len(text)) and text[at] != LF and text[at] != CR:
        at += _ONE
    return at


@helper
def _digits(text: Ints, at: Any, value: Any) -> Any:
    while at < uint64(len(text)):
        digit = uint64(text[at]) - uint64(ZERO)
        if digit > uint64(9):
            break
        value = value * uint64(10) + digit
        at += _ONE
    return value, at


@helper
def _decimal(text: Ints, start: Any, mark: int) -> Any:
    """The number at `start`, which is inside the text, and its end; `start` again if there is none."""
    end = uint64(len(text))
    negative = text[start] == MINUS
    first = start + uint64(negative or text[start] == PLUS)
    whole, at = _digits(text, first, uint64(0))
    digits = int64(at - first)
    places = 0
    if at < end and text[at] == mark:
        whole, after = _digits(text, at + _ONE, whole)
        places = int64(after - at) - 1
        at = after
    if 0 < digits + places < 19 and (at == end or (text[at] < 64 and text[at] != HASH)):
        value = int64(whole) / _POWERS[uint64(places)]
        return -value if negative else value, at
    value, after = _rare_decimal(text, first, at, places, digits + places)
    return -value if negative else value, start if after == first else after


@helper
def _rare_decimal(text: Ints, first: Any, at: Any, places: int, digits: int) -> Any:
    """Long numbers, exponents, and the spellings of NaN and infinity, such as Windows' `1.#QNAN`."""
    end = uint64(len(text))
    if at + uint64(2) < end:
        a, b, c = text[at] | _LOWER, text[at + _ONE] | _LOWER, text[at + uint64(2)] | _LOWER
        spelled = at == first and ((a == _N and b == _A and c == _N) or (a == _I and b == _N and c == _F))
        if spelled or (digits == 1 and text[at] == HASH and c == _N and (b == _I or b == _Q)):  # noqa: SIM109
            at += _ONE
            while at < end and (_A <= text[at] | _LOWER <= _Z or ZERO <= text[at] <= _NINE or 40 <= text[at] <= 41):
                at += _ONE
            return np.nan, at
    if digits == 0:
        return 0.0, first
    value = 0.0
    power = -places
    for i in range(int64(first), int64(at)):
        if text[i] >= ZERO:
            if value < 1e18:
                value = value * 10 + (text[i] - ZERO)
            else:
                power += 1
    if at + _ONE < end and _D <= text[at] | _LOWER <= _E:
        sign = text[at + _ONE]
        after_sign = at + _ONE + uint64(sign == MINUS or sign == PLUS)  # noqa: SIM109
        exponent, after = _digits(text, after_sign, uint64(0))
        if after_sign < after < after_sign + uint64(6):
            power = power + (-int64(exponent) if sign == MINUS else int64(exponent))
            at = after
    scale = _POWERS[min(abs(power), 308)]
    return value / scale if power < 0 else value * scale, at


@kernel(reads(uint8), uint64, writes(float64), writes(int32))
def _floats(text: Ints, at: Any, values: Floats, row_starts: Ints) -> Any:
    end = uint64(len(text))
    count = uint64(0)
    row_count = 0
    new_row = True
    while at < end and count < uint64(len(values)):
        byte = text[at]
        if byte <= SPACE or byte == COMMA:
            new_row |= (byte == LF) | (byte == CR)
            at += _ONE
        elif byte == HASH:
            at = _end_of_line(text, at)
        else:
            value, after = _decimal(text, at, DOT)
            if after == at or (after < end and text[after] > SPACE and text[after] != COMMA and text[after] != HASH):
                break
            if new_row and row_count < len(row_starts):
                row_starts[row_count] = count
                row_count += 1
            values[count] = value
            count = count + _ONE
            at = after
            new_row = False
    if row_count < len(row_starts):
        row_starts[row_count] = count
        row_count += 1
    return int64(count), row_count, int64(at)


@kernel(reads(uint8), uint64, int64, writes(int32))
def _integers(text: Ints, at: Any, largest: int, values: Ints) -> Any:
    end = uint64(len(text))
    count = uint64(0)
    while at < end and count < uint64(len(values)):
        byte = text[at]
        if byte <= SPACE or byte == COMMA:
            at += _ONE
            continue
        if byte == HASH:
            at = _end_of_line(text, at)
            continue
        first = at + uint64(byte == MINUS or byte == PLUS)  # noqa: SIM109
        value, after = _digits(text, first, uint64(0))
        if after < end and text[after] > COMMA:
            if text[after] | _LOWER == _X and value == 0:
                after += _ONE
                while after < end and _HEX_DIGITS[text[after]] < 16:
                    value = value * uint64(16) + uint64(_HEX_DIGITS[text[after]])
                    after += _ONE
            if after < end and text[after] > COMMA:
                break
        if after == first:
            break
        number = largest if after - first > uint64(15) else min(int64(value), largest)
        values[count] = -number if byte == MINUS else number
        count = count + _ONE
        at = after
    return int64(count), int64(at)


@kernel(reads(uint8), uint64)
def _end_of_numbers(text: Ints, at: Any) -> Any:
    before = _GAP
    while at < uint64(len(text)):
        kind = _KINDS[text[at]]
        # A letter belongs to a number, as in 0xFF or 1e5, unless it begins a word.
        if kind + (before == _GAP) > _LETTER:
            if text[at] != HASH:
                break
            at = _end_of_line(text, at) - _ONE
        before = kind
        at += _ONE
    return int64(at)


@helper
def _past_blanks(text: Ints, at: Any) -> Any:
    """Skips to the next word of a line. A backslash joins two lines."""
    end = uint64(len(text))
    while at < end:
        if text[at] == BACKSLASH:
            at = _end_of_line(text, at)
            at += uint64(at + _ONE < end and text[at] == CR and text[at + _ONE] == LF)
        elif text[at] != SPACE and text[at] != TAB:
            break
        at += _ONE
    return min(at, end)


@kernel(reads(uint8), reads(uint8), int64, boolean, writes(float64), writes(int32))
def keyword_lines(text: Ints, keyword: Ints, width: int, of_texture: bool, coordinates: Floats, corners: Ints) -> Any:
    """OBJ and STL: `width` numbers from each line that starts with `keyword`, and a polygon from each `f` line.

    Polygons count from 0 and end in -1. With `of_texture` they are the indices after each corner's first slash, and
    end in -2 minus the position of the last `usemtl` line, if there is one.
    Returns the two arrays' counts, and the position of a fault or -1.
    """
    end = uint64(len(text))
    at = uint64(0)
    count = 0
    corner_count = 0
    end_mark: Any = -1
    while at < end:
        if text[at] <= SPACE:
            at += _ONE
            continue
        start = at
        matches = True
        while at < end and text[at] > SPACE:
            if at - start >= uint64(len(keyword)) or text[at] | _LOWER != keyword[at - start]:
                matches = False
            at += _ONE
        if matches and at - start == uint64(len(keyword)):
            for _ in range(width):
                at = _past_blanks(text, at)
                if at == end or count == len(coordinates):
                    return count, corner_count, int64(at)
                value, after = _decimal(text, at, DOT)
                if after < end and text[after] == COMMA:  # A decimal comma, from an exporter that obeys the locale.
                    value, after = _decimal(text, at, COMMA)
                if after == at or (after < end and text[after] > SPACE and text[after] != HASH):
                    return count, corner_count, int64(at)
                coordinates[count] = value
                count = count + 1
                at = after
        elif at - start == _ONE and text[start] == _F:
            at = _past_blanks(text, at)
            while at < end and text[at] > HASH:
                first = at + uint64(text[at] == MINUS or text[at] == PLUS)
                number, after = _digits(text, first, uint64(0))
                if after == first or (after < end and text[after] > SLASH) or corner_count + 2 > len(corners):
                    return count, corner_count, int64(at)
                if of_texture:
                    number = uint64(0)
                    if after + _ONE < end and text[after] == SLASH:
                        at = after + _ONE
                        first = at + uint64(text[at] == MINUS)
                        number, after = _digits(text, first, number)
                index = count // width - int64(number) if text[at] == MINUS else int64(number) - 1
                known = 0 <= index < NO_SUCH_POINT and number > 0 and after - first < uint64(16)
                corners[corner_count] = index if known else NO_SUCH_POINT
                while after < end and text[after] > HASH and text[after] != BACKSLASH:
                    after += _ONE
                corner_count = corner_count + 1
                at = _past_blanks(text, after)
            if corner_count < len(corners):
                corners[corner_count] = end_mark
                corner_count += 1
        elif of_texture and at - start == uint64(6) and text[start] == _U and text[start + uint64(3)] == _M:
            end_mark = -2 - int64(start)
        at = _end_of_line(text, at)
    return count, corner_count, -1


@kernel(reads(uint8), uint64, uint8, uint8, reads(int64), writes(float64, 2))
def table_rows(text: Ints, at: Any, delimiter: int, mark: int, axis_of_cell: Ints, points: Floats) -> Any:
    """Rows of a point list. `axis_of_cell` is 0, 1 or 2 for the cells to read and -1 for the others.

    A `delimiter` of SPACE stands for any run of blanks. An empty cell is NaN. Stops before a line with another number
    of cells, or with a cell that is no number. Returns the count of rows, that line's start, and that cell's or -1.
    """
    end = uint64(len(text))
    count = 0
    while at < end and count < len(points):
        line = at
        cell = 0
        filled = 0
        fault = -1
        points[count, 0] = points[count, 1] = points[count, 2] = np.nan
        while True:
            while at < end and (text[at] == SPACE or (text[at] == TAB and delimiter != TAB)):
                at += _ONE
            if at == end or text[at] == LF or text[at] == CR or text[at] == HASH:
                cell += delimiter != SPACE
                break
            start = at
            quoted = text[at] == QUOTE
            at += uint64(quoted)
            wanted = cell < len(axis_of_cell) and axis_of_cell[cell] >= 0
            if wanted and at < end:
                value, after = _decimal(text, at, mark if quoted or mark != delimiter else DOT)
                if after > at:
                    points[count, axis_of_cell[cell]] = value
                    at = after
            while at < end and text[at] != LF and text[at] != CR:
                byte = text[at]
                if not quoted and (byte == delimiter or (byte == TAB and delimiter == SPACE)):
                    break
                if byte == QUOTE:
                    quoted = not quoted
                elif wanted and byte > SPACE and fault < 0:
                    fault = int64(start)
                at += _ONE
            cell += 1
            if at > start:
                filled = cell
            if at == end or text[at] == LF or text[at] == CR:
                break
            at += _ONE
        if filled:
            if fault >= 0 or filled > len(axis_of_cell) or cell < len(axis_of_cell):
                return count, int64(line), fault
            count += 1
        at = _end_of_line(text, at) + _ONE
    return count, int64(min(at, end)), -1
