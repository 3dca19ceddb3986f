from benchmarks.rig import laser_scan
from tests.support.commands import nasion_in_process as nasion


def test_a_stations_sittings_are_exported_and_forget_lists_the_export(start, tmp_path):
    station = start(shots=[{"name": "front"}, {"name": "again"}])
    state = "--state", station.state
    out = tmp_path / "study"
    station.show(laser_scan())
    nasion("sitting", "start", "sim-02", "--source", "bench", *state)
    for take in range(2):
        station.show(laser_scan(2, take=take), name="scan.wrl")
    rows = nasion("export", "--sittings", "--out", out, "--json", *state).rows
    assert [(row["name"], row["person"]) for row in rows] == [("sim-02_front", "sim-02"), ("sim-02_again", "sim-02")]
    first_take = (out / "aligned/sim-02_front.ply").read_bytes()

    nasion("sitting", "retake", "front", *state)
    station.show(laser_scan(2, take=2), name="scan.wrl")
    assert "2 scans of 1 person, 1 up to date" in nasion("export", "--sittings", "--out", out, *state).stdout
    assert (out / "aligned/sim-02_front.ply").read_bytes() != first_take

    nasion("people", "rename", "sim-02", "P20", *state)
    nasion("export", "--sittings", "--out", out, *state)
    assert sorted(file.name for file in out.glob("aligned/*")) == ["P20_again.ply", "P20_front.ply"]
    assert not [file for file in out.rglob("*") if file.is_file() and b"sim-02" in file.read_bytes()]

    forgotten = nasion("people", "forget", "P20", "--yes", *state)
    assert f"export {out}" in forgotten.stdout + forgotten.stderr
