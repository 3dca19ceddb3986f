import pytest
from hypothesis import given
from hypothesis import strategies as st

from nasion.pipeline.errors import NasionError
from nasion.pipeline.gallery.names import clean_name, folded_words, name_key, printable, spreadsheet_text


@pytest.mark.parametrize("typed", [" sim  é ", "sim e\u0301", "sim\u00a0é\r\n", "\ufeffsim é\u200b"])
def test_a_name_is_stored_one_way_however_it_was_typed(typed):
    assert clean_name(typed) == "sim é"


@pytest.mark.parametrize("typed", ["", " \t", "\u200d", "sim\x1b[2J", "sim\u202e10", "sim\x00", "sim\udce9", "s" * 201])
def test_a_name_that_cannot_be_shown_faithfully_is_refused(typed):
    with pytest.raises(NasionError):
        clean_name(typed)


def test_joiners_that_spell_a_word_are_kept():
    assert clean_name("می\u200cرود") == "می\u200cرود"


def test_case_and_width_do_not_make_another_person():
    assert name_key("\uff33IM-01") == name_key("sim-01") != name_key("sim-1")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Søł Đßæ-Þ", ["sol", "dssae", "th"]),
        ("D\u2019Or d'or d\u00b4or", ["dor"] * 3),
        ("Sim, E\u0301_01", ["sim", "e", "01"]),
        ("अनुकरण 모의", ["अनुकरण", "모의"]),
    ],
)
def test_names_fold_to_what_a_plain_keyboard_types(text, words):
    assert folded_words(text) == words


@given(st.text(st.characters()))
def test_any_text_prints_as_one_inert_line(text):
    shown = printable(text)
    assert len(shown.splitlines()) <= 1
    assert b"\x1b" not in shown.encode()


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1"])
def test_a_formula_stays_text_in_a_spreadsheet(text):
    assert spreadsheet_text(text) == f"'{text}"
