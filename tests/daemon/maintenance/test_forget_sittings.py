"""Forgetting reaches the scans that sittings have kept."""

import gzip
import uuid

import msgspec
import numpy as np
import pytest

from nasion.daemon.maintenance.stopped import ask_station
from nasion.daemon.protocol.content import pack
from nasion.daemon.protocol.frames import Frame
from nasion.daemon.protocol.maintenance import Forget
from nasion.daemon.protocol.sittings import StudyScan
from nasion.daemon.protocol.wire import encode
from nasion.daemon.storage import sittings
from nasion.daemon.storage.sittings import SittingStore
from nasion.daemon.study import read_kept_scan, study_scans
from nasion.drivers import write_scan
from nasion.drivers.capture import ScanFile
from nasion.drivers.scan_files import load_scan_file
from nasion.pipeline import Picture, RangeImage
from nasion.pipeline.support.storage import StorageError
from tests.drivers.formats.test_textures import IMAGE, PIXELS, PLACES, POINTS, TRIANGLES
from tests.support import exports
from tests.support.stored import noise


def keep(station, person_id, name="scan", content=None, file=None, **fields):
    """Store a scan as a sitting does, and give its frame's file. `file` is the name that its result has."""
    layout, buffers = pack(content or noise(1))
    frame = Frame("a", uuid.uuid4().hex, 0.0, layout, name, **fields)
    scan = StudyScan(1, None, "a", frame.frame_id, name if file is None else file, 0.0, True, 0.0)
    store = SittingStore(station)
    store.keep(person_id, scan, encode(frame, buffers))
    return store.frame_file(person_id, scan)


def depth_image(folder):
    write_scan(folder / "sim_gone.png", RangeImage(IMAGE.depth_mm, IMAGE.camera, picture=Picture(PIXELS, IMAGE.camera)))
    return "sim_gone.png", load_scan_file(folder / "sim_gone.png")


def textured_mesh(_, name="sim_gone.obj"):
    """It names its material file, which names its texture."""
    files = exports.textured_obj(POINTS, TRIANGLES, PLACES, PIXELS)
    mesh = files.pop("a.obj").replace(b"my materials", b"sim_gone")
    files["sim_gone.mtl"] = files.pop("my materials.mtl").replace(b"upper.png", b"sim_gone.png")
    files["maps/sim_gone.png"] = files.pop("maps/upper.png")
    return name, ScanFile(mesh, files, "mm")


def only_companions_are_named(folder):
    return textured_mesh(folder, "scan.obj")


def compressed(folder):
    """A gzip file's header has its name."""
    write_scan(folder / "scan.ply", IMAGE)
    with gzip.open(folder / "sim_gone.ply.gz", "wb") as file:
        file.write((folder / "scan.ply").read_bytes())
    return "sim_gone.ply.gz", ScanFile((folder / "sim_gone.ply.gz").read_bytes(), units="mm")


def contents(frame_file):
    layout, buffers = pack(read_kept_scan(frame_file))
    return msgspec.structs.replace(layout, warnings=[]), [*map(bytes, buffers)]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("kind", [depth_image, textured_mesh, only_companions_are_named, compressed])
def test_somebody_elses_scan_loses_the_name_and_reads_as_before(stopped, tmp_path, kind, mirrored):
    stopped.enrol("Sim Gone")
    stays = stopped.enrol("Sim Stays")
    named = keep(stopped, stays, *kind(tmp_path), mirrored=mirrored)
    unrelated = keep(stopped, stays, "other.obj", ScanFile(b"v 0 0 0", {"other.mtl": b""}))
    before = contents(named), unrelated.read_bytes()
    assert kind is compressed or len(before[0][1]) in (2, 7), "the picture or the texture is read"
    stopped.nasion("people", "forget", "Sim Gone")
    assert stopped.traces_of("sim_gone") == []
    assert (contents(named), unrelated.read_bytes()) == before


def test_a_scan_whose_result_lost_its_file_name_is_kept_without_it(stopped, tmp_path):
    kept = keep(stopped, stopped.enrol("Sim Stays"), *depth_image(tmp_path), file="")
    assert stopped.traces_of("sim_gone") == []
    assert np.array_equal(read_kept_scan(kept).picture.pixels, PIXELS)


def test_a_name_that_only_the_frame_still_has_goes_at_the_next_forgetting(stopped, tmp_path):
    stopped.enrol("Sim Next")
    record = keep(stopped, stopped.enrol("Sim Stays"), *depth_image(tmp_path)).with_suffix(".json")
    record.write_text(record.read_text().replace("sim_gone.png", ""))
    stopped.nasion("people", "forget", "Sim Next")
    assert (stopped.traces_of("sim_gone"), len(study_scans(stopped))) == ([], 1)


def test_a_named_scan_that_can_no_longer_be_read_is_deleted(stopped, tmp_path):
    stopped.enrol("Sim Gone")
    stays = stopped.enrol("Sim Stays")
    named, unrelated = keep(stopped, stays, *depth_image(tmp_path)), keep(stopped, stays)
    for file in named, unrelated:
        file.write_bytes(file.read_bytes()[:-9])
    stopped.nasion("people", "forget", "Sim Gone")
    assert (stopped.traces_of("sim_gone"), [scan.path for scan in study_scans(stopped)]) == ([], [unrelated])


def test_a_full_disk_does_not_leave_the_name_in_a_scan(stopped, monkeypatch):
    def full_disk(*_):
        raise StorageError("the disk is full")

    stopped.enrol("Sim Gone")
    kept = keep(stopped, stopped.enrol("Sim Stays"), "sim_gone")
    with monkeypatch.context() as patch:
        patch.setattr(sittings, "write_private", full_disk)
        assert "run this again" in stopped.nasion("people", "forget", "Sim Gone", status=2).stderr
    stopped.nasion("people", "forget", "Sim Gone")
    assert (stopped.traces_of("sim_gone"), kept.exists()) == ([], True)


@pytest.fixture
def scans(stopped, tmp_path):
    """Two participants' scans, after restores of a backup that has neither of them."""
    stopped.enrol("Sim Early")
    stopped.nasion("backup", tmp_path / "before.tar")
    gone, stays = stopped.enrol("Sim Former"), stopped.enrol("Sim Stays")
    stopped.enrol("Sim Unscanned")
    stopped.nasion("people", "rename", "Sim Former", "Sim Gone")
    kept = keep(stopped, gone, "sim_gone"), keep(stopped, stays, "after sim_former")
    stopped.nasion("backup", tmp_path / "with.tar")
    for _ in range(2):
        stopped.nasion("restore", tmp_path / "before.tar", "--yes")
    assert (stopped.names(), stopped.traces_of("Unscanned")) == (["Sim Early"], [])
    return kept


@pytest.mark.parametrize("how", ["as it is", "enrolled again", "by request"])
def test_a_participant_whom_a_restore_took_out_can_be_forgotten(stopped, scans, tmp_path, how):
    person_id = how != "as it is" and stopped.enrol("sim gone")
    if how == "by request":
        ask_station(stopped, Forget(person_id))
    else:
        stopped.nasion("people", "forget", "sim gone")
    assert [file.exists() for file in scans] == [False, True]
    assert stopped.traces_of("Gone", "sim gone", "sim_gone", "Former", "sim_former") == []
    stopped.nasion("restore", tmp_path / "with.tar", "--yes")
    assert stopped.names() == ["Sim Early", "Sim Stays", "Sim Unscanned"]
    assert [scan.path for scan in study_scans(stopped)] == [scans[1]]


def test_forgetting_lists_the_scans_of_participants_whose_names_are_lost(stopped, scans, tmp_path):
    (stopped.gallery / "gallery.sqlite").write_bytes(b"")
    stopped.nasion("restore", tmp_path / "before.tar", "--yes")
    (row,) = stopped.nasion("people", "forget", "Sim Early", "--json").rows
    assert all(any(str(file.parent) in line for line in row["out_of_reach"]) for file in scans)
