import pytest

from nasion.pipeline.gallery.spelling import ForgottenNames, Spellings


def is_spelled(name, file_name, enrolled=(), shows_others=False):
    return ForgottenNames([Spellings.of([name])], lambda: enrolled).are_in(file_name, shows_others)


@pytest.mark.parametrize(
    ("name", "file_names"),
    [
        ("Sím Único", ["Sím Único/1.wrl", "SIM_U\u0301NICO2.wrl", "2027-simúnico.ply", "Único, Sím.wrl"]),
        ("sim-grün", ["sim_gruen.obj", "sim_grun.obj"]),
        ("sim-gruen", ["sim grün.obj"]),
        ("Sim Søł", ["sim_sol.wrl", "SimSoel.wrl", "sim søł.wrl"]),
        ("Sim Sol", ["Sim Søł.wrl"]),
        ("Sim Đß", ["sim-dss.wrl", "sim-djss.wrl"]),
        ("Sim D\u2019Or", ["sim d'or.wrl", "sim_d_or.wrl", "simdor.wrl"]),
        ("Sim Middle Last", ["last_sim.wrl", "middle last sim.wrl"]),
        ("模拟", ["模拟正面.wrl"]),
        ("P1", ["p1_a.wrl", "p1_1.wrl", "day 2\\P1.wrl"]),
        ("01", ["01/take_02.wrl", "study/01_front.wrl"]),
    ],
)
def test_a_name_is_found_however_a_file_spells_it(name, file_names):
    assert [file_name for file_name in file_names if not is_spelled(name, file_name)] == []


@pytest.mark.parametrize(
    ("name", "file_names"),
    [
        ("Sim Unico", ["Sim Unicorn.wrl", "maxsim unico.wrl"]),
        ("P1", ["p10.wrl", "top1.wrl"]),
        ("P11", ["p1_1.wrl"]),
        ("sim-01", ["take_01/sim-02.wrl"]),
        ("01", ["visitor/take_01.wrl", "2027-01-05/a.wrl", "02/01.wrl"]),
        ("Sim", ["sim_other_1.wrl", "Other, Sim.wrl"]),
        ("?", ["a?.wrl"]),
    ],
)
def test_other_words_and_other_peoples_names_are_left_alone(name, file_names):
    assert [file_name for file_name in file_names if is_spelled(name, file_name, ["02", "Sim Other"])] == []


def test_a_scan_of_somebody_else_loses_its_file_name_only_to_a_full_name():
    assert not is_spelled("01", "01_take.wrl", shows_others=True)
    assert not is_spelled("Sim", "sim_front.wrl", shows_others=True)
    assert is_spelled("Sim Unico", "sim_unico.wrl", shows_others=True)
