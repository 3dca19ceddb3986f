import io
import shutil
import signal
import subprocess
import tarfile

import numpy as np
import pytest

from benchmarks.rig import NASION, laser_scan, results_of, until
from nasion.daemon.maintenance import backup
from nasion.daemon.protocol.maintenance import Erase, Forget
from nasion.daemon.protocol.requests import Enroll, ListPeople
from nasion.daemon.storage.state_folder import StateFolder, exclusive
from nasion.pipeline.errors import NasionError
from tests.support.commands import nasion_in_process as nasion
from tests.support.stored import BACKUP_VERSION_1, noise, result, run_sql


def test_backup_and_restore_at_a_running_station(start, export, tmp_path):
    station = start(people=[1, 2], watch={"settle_s": 0.1})
    client, state = station.client, ("--state", station.state)
    for number, (name, person) in enumerate({"a.wrl": 1, "sim-02.wrl": 2}.items(), 1):
        (station.watched / name).write_bytes(export(person))
        station.wait_for(number)
    nasion("backup", tmp_path / "copy.tar", *state)
    assert (tmp_path / "copy.tar").stat().st_mode & 0o077 == 0
    (station.watched / "later.wrl").write_bytes(export(3))
    client.ask(Enroll("sim-03", station.wait_for(3)[2].seq))
    (station.watched / "erased.fbx").write_bytes(b"a format that is rejected by its name")
    erased = station.wait_for(4)[3].seq
    until(lambda: list(station.state.glob("spool/*/rejected/*")))
    assert client.ask(Erase(erased, erased)).count == 1
    assert station.traces_of("erased.fbx") == []
    client.ask(Forget(station.people["sim-02"]))
    before = client.read(None)

    assert "--yes" in nasion("restore", tmp_path / "copy.tar", *state, status=2).stderr
    nasion("restore", tmp_path / "copy.tar", "--yes", *state)
    assert [person.name for person in client.ask(ListPeople()).people] == ["sim-01"]
    assert client.read(None).journal_id != before.journal_id
    # The file that came after the backup is run again, and no other.
    assert station.wait_for(2)[1].seq > before.head
    until(lambda: not client.status().sources[0].waiting)
    assert [(r.source, r.faces[0].identity.person) for r in results_of(client)] == [
        ("a.wrl", "sim-01"),
        ("later.wrl", None),
    ]
    until(lambda: not list(station.state.glob("spool/*/waiting/*")))
    assert station.traces_of("sim-02", "sim-03", "erased.fbx") == []


def test_a_backup_of_format_1_restores_and_mends_a_running_station_that_reports_damage(start, tmp_path):
    station = start()
    client, state = station.client, StateFolder(station.state)
    backup.restore(state, BACKUP_VERSION_1)
    run_sql(state.journal, "UPDATE events SET body = x'ff' WHERE seq = 2")
    assert "damaged" in results_of(client)[1].error
    assert "event 2 is damaged" in " ".join(client.status().problems)
    run_sql(state.gallery / "gallery.sqlite", "UPDATE samples SET surface = zeroblob(length(surface))")
    assert "is damaged" in nasion("people", "list", "--state", state.path).stderr
    until(lambda: "sample 1 is damaged" in " ".join(client.status().problems))
    assert station.show(laser_scan(1, take=1)).faces[0].identity.decision == "unknown"
    (state.gallery / "gallery.sqlite").write_bytes(b"junk" * 4096)
    until(lambda: "gallery.sqlite cannot be used: it is damaged" in " ".join(client.status().problems))

    assert backup.restore(state, BACKUP_VERSION_1) == state.damaged_files() != []
    until(lambda: not client.status().problems)
    run_sql(state.journal, "PRAGMA wal_checkpoint(TRUNCATE)")
    with state.journal.open("r+b") as file:
        file.seek(4096)
        file.write(b"junk" * 8192)
    assert [file.name.split(".")[0] for file in backup.restore(state, BACKUP_VERSION_1)] == ["journal"]
    first, second = results_of(client)
    assert (first.source, first.faces[0].identity.person, second.error) == ("first.wrl", "sim-01", "no luck")
    assert station.show(laser_scan(1, take=1)).faces[0].identity.person == "sim-01"


def rewritten(changes):
    out = io.BytesIO()
    with tarfile.open(BACKUP_VERSION_1) as source, tarfile.open(fileobj=out, mode="w") as target:
        for member in source:
            data = changes.get(member.name, lambda data: data)(source.extractfile(member).read())
            member.size = len(data)
            target.addfile(member, io.BytesIO(data))
    return out.getvalue()


def flipped(data, at, bit=1):
    return data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :]


def contents(state):
    return {path: path.read_bytes() for path in state.path.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "not a backup"),
        (lambda: rewritten({})[:60_000], "cut short"),
        (lambda: rewritten({"manifest.json": lambda _: b'{"format": 3}'}), "newer nasion"),
        (lambda: rewritten({"journal.sqlite": lambda _: b""}), "is damaged"),
        (lambda: rewritten({"journal.sqlite": lambda data: data[:4096] + b"\xff" * (len(data) - 4096)}), "is damaged"),
        (lambda: rewritten({"journal.sqlite": lambda data: flipped(data, data.index(b'"faces"'))}), "cannot be read"),
        (
            lambda: rewritten({"gallery.sqlite": lambda data: flipped(data, data.index(b"\x28\xb5\x2f\xfd"))}),
            "checksum",
        ),
    ],
)
def test_a_bad_backup_changes_nothing(stopped, tmp_path, content, cause):
    backup.restore(stopped, BACKUP_VERSION_1)
    stored = contents(stopped)
    (tmp_path / "bad.tar").write_bytes(content())
    with pytest.raises(NasionError, match=f"bad.tar.*{cause}"):
        backup.restore(stopped, tmp_path / "bad.tar")
    assert contents(stopped) == stored


def test_no_flipped_bit_in_a_backups_files_gets_into_a_station(stopped, tmp_path):
    stopped.add(result("a.wrl", stopped.enrol("sim-01")))
    backup.back_up(stopped, tmp_path / "copy.tar")
    stored, data = contents(stopped), (tmp_path / "copy.tar").read_bytes()
    random = np.random.default_rng(0)
    with tarfile.open(tmp_path / "copy.tar") as archive:
        places = [m.offset_data + at for m in archive.getmembers()[1:] for at in random.integers(m.size, size=8)]
    for at in [*places, data.index(b'"format":2') + 9, data.index(b'"sha256"') + 2]:
        (tmp_path / "bad.tar").write_bytes(flipped(data, at, 1 << random.integers(8)))
        with pytest.raises(NasionError, match=r"bad\.tar"):
            backup.restore(stopped, tmp_path / "bad.tar")
    assert contents(stopped) == stored


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_backup_that_is_ended_leaves_no_gallery_behind(stopped, tmp_path, how):
    stopped.enrol("sim-gone", noise(1))
    stopped.enrol("sim-stays", noise(2))
    (safe := tmp_path / "safe").mkdir()
    # The backup waits for this lock when it comes to note its file, with all copies made.
    with exclusive(stopped.path / "copies.lock", "", 0):
        process = subprocess.Popen([*NASION, "backup", safe / "copy.tar", "--state", stopped.path])
        try:
            until(lambda: list(safe.glob(".nasion-*/whole")))
        finally:
            process.send_signal(how)
            process.wait(60)
    if how == signal.SIGKILL:
        stopped.nasion("people", "forget", "sim-gone")
    assert list(safe.iterdir()) == list(stopped.path.glob(".nasion-*")) == []


def test_the_working_folder_of_a_killed_restore_goes_at_the_next_maintenance(stopped):
    stopped.enrol("sim-gone")
    shutil.copytree(stopped.gallery, stopped.path / "restoring-0123")
    stopped.nasion("people", "forget", "sim-gone")
    assert stopped.traces_of("sim-gone") == []
