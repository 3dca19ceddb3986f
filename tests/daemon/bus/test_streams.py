"""Visits, enrolling at a camera, and the frame topic."""

import csv
import io
import itertools
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import zmq

from benchmarks.rig import NASION, camera_frame, laser_scan, pss_mb, running, until
from nasion.daemon.client.address import Address, local_endpoint
from nasion.daemon.client.connection import RefusedError
from nasion.daemon.client.frames import subscribe_frames
from nasion.daemon.protocol.enrolment import FollowEnrolment, StartEnrolment
from nasion.daemon.protocol.requests import Enroll, ListPeople, ReadGalleryLog, Rename
from nasion.daemon.storage.keys import Keyring
from nasion.daemon.storage.state_folder import StateFolder
from tests.daemon.bus.test_keys import free_endpoints
from tests.support.commands import nasion_in_process
from tests.support.docs import examples


def stay(camera, person, frames):
    """Somebody stands there, and then the view is empty for longer than a track lasts."""
    results = [camera.show(laser_scan(person, take=1 + number % 2)) for number in range(frames)]
    camera.show(laser_scan(), after_s=1.5)
    return results


def test_each_stay_is_one_visit_in_the_journal_in_tail_and_in_csv(station, tmp_path):
    after, own = station.head(), ("--state", station.state)
    with station.camera("porch") as camera:
        frames = stay(camera, 1, 16)
        stay(camera, 7, 4)
        known, stranger = camera.visits(2)
    assert (known.person, known.visit.frames, known.visit.seconds) == ("sim-01", 16, 0.5)
    assert known.visit.entered_at == frames[0].captured_at and known.visit.best_seq in [f.seq for f in frames]
    assert (stranger.person, stranger.visit.face.identity.decision) == (None, "unknown")
    assert not stranger.visit.face.identity.candidates
    assert station.client.scene(known.seq).depth_mm.any()

    tail = "tail", "--no-follow", "--since", after, *own
    assert [line.split("porch: ")[1] for line in nasion_in_process(*tail).stdout.splitlines() if "porch" in line] == [
        "visit by sim-01, 0.5 s, 16 frames",
        "visit by a stranger, 0.1 s, 4 frames",
    ]
    with running([*NASION, "tail", *own], tmp_path / "out"):
        until(lambda: "porch: visit by a stranger" in (tmp_path / "out").read_text())
    assert (tmp_path / "out").read_text().count("porch") == 2
    assert nasion_in_process(*tail, "--frames").stdout.count("porch: ") == 22
    assert {row["type"] for row in nasion_in_process(*tail, "--json").rows} == {"result"}
    table = nasion_in_process("visits", "--source", "porch", "--csv", *own).stdout
    rows = [(row["person"], row["visit_seconds"]) for row in csv.DictReader(io.StringIO(table))]
    assert rows == [("", "0.1"), ("sim-01", "0.5")]
    (row,) = nasion_in_process("visits", "--source", "porch", "--person", "SIM-01", "--json", *own).rows
    assert row["seq"] == known.seq


def test_enrolling_from_a_stream_and_at_a_camera_and_a_visit_that_a_kill_cuts_off(start, tmp_path):
    station = start(people=[1])
    client, own = station.client, ("--state", station.state)
    with station.camera() as camera:
        long_gone = stay(camera, 7, 20)[3]
        stay(camera, 1, 14)
        nasion_in_process("enroll", "sim-07", "--result", long_gone.seq, *own)
        assert stay(camera, 7, 1)[0].faces[0].identity.person == "sim-07"

        def pose_until(is_over, person):
            """The person turns one way and the other, again and again."""
            frames = itertools.cycle(laser_scan(person, take=take, yaw=yaw) for yaw in (0, 20, -20) for take in (1, 2))
            return until(lambda: camera.show(next(frames)) and is_over())

        with running([*NASION, "enroll", "sim-08", "--source", "camera", *own], tmp_path / "out") as command:
            pose_until(lambda: command.poll() is not None, 8)
        printed = (tmp_path / "out").read_text()
        assert command.returncode == 0 and "enrolled as sim-08, who has 3 samples" in printed, printed
        assert camera.show(laser_scan(8)).faces[0].identity.person == "sim-08"

        # The next in the queue never gets the name of somebody who began and walked off.
        following = FollowEnrolment(client.ask(StartEnrolment("camera", "sim-09")).enrolment_id)
        stay(camera, 9, 2)
        failed = pose_until(lambda: (progress := client.ask(following)).state != "capturing" and progress, 10)
        assert (failed.state, failed.instruction) == ("failed", "The person left before the enrolment was done.")

        # Somebody who looks away and comes back goes on.
        following = FollowEnrolment(client.ask(StartEnrolment("camera", "twin")).enrolment_id)
        with pytest.raises(RefusedError, match="already being enrolled"):
            client.ask(StartEnrolment("camera", "another"))
        stay(camera, 1, 2)
        refused = pose_until(lambda: (progress := client.ask(following)).state != "capturing" and progress, 1)
        assert (refused.state, [failed.gate for failed in refused.gates]) == ("refused", ["someone_else"])
        assert client.ask(FollowEnrolment(following.enrolment_id, cancel=True)).state == "cancelled"
        assert [person.name for person in client.ask(ListPeople()).people] == ["sim-01", "sim-07", "sim-08"]

        camera.show(laser_scan(), after_s=1.5)
        earlier = len(camera.visits(1))
        for take in 1, 2, 1:
            camera.show(laser_scan(1, take=take))
        os.kill(client.status().pid, signal.SIGKILL)
        (cut_off,) = camera.visits(earlier + 1)[earlier:]
    assert (cut_off.person, cut_off.visit.frames) == ("sim-01", 3)
    start.stop()
    assert "visit by sim-01" in nasion_in_process("visits", *own).stdout.splitlines()[0]


def test_every_failed_gate_is_reported_and_a_sample_is_added_by_id(start):
    station = start(people=[1, 2])
    client, person_id = station.client, station.people["sim-01"]
    client.ask(Rename(person_id, "renamed"))
    two = station.show(laser_scan(2, 2, take=1), name="day 1/two.wrl")
    for override in [], ["several_faces"]:
        with pytest.raises(RefusedError) as refusal:
            client.ask(Enroll(seq=two.seq, person_id=person_id, override=override))
        assert [failed.gate for failed in refusal.value.gates] == ["several_faces", "someone_else", "unlike_person"]
    own = station.show(laser_scan(1, take=1), name="day 1/own.wrl")
    added, again = (client.ask(Enroll(seq=own.seq, person_id=person_id)) for _ in range(2))
    assert (added.person, added.samples, added.added, added.new_person, again.added) == (
        "renamed",
        2,
        True,
        False,
        False,
    )
    assert client.ask(ListPeople(person_id)).people[0].samples[-1].origin == "own.wrl"
    newest = client.ask(ReadGalleryLog(limit=1, person_id=person_id))
    (older,) = client.ask(ReadGalleryLog(newest.cursor, 1, person_id)).entries
    assert (newest.entries[0].sample_id, older.old_name) == (added.sample_id, "sim-01")


def test_a_listener_gets_its_sources_frames_and_a_stuck_one_costs_little(station):
    frames = [camera_frame(1, take) for take in range(2)]
    with (
        ThreadPoolExecutor() as pool,
        station.camera("cam1") as camera,
        station.camera("cam10") as other,
        zmq.Context.instance().socket(zmq.SUB) as stuck,
    ):
        stuck.rcvhwm = 1
        stuck.connect(local_endpoint(StateFolder(station.state), "frames"))
        stuck.subscribe("")
        heard = pool.submit(
            lambda: list(itertools.islice(subscribe_frames("cam1", state=station.state, timeout_s=60), 2))
        )
        until(lambda: [source.show(frame) for frame in frames for source in (camera, other)] and heard.done())
        assert {frame.header.source_id for frame in heard.result()} == {"cam1"}
        assert any(np.array_equal(heard.result()[0].scan.depth_mm, frame.depth) for frame in frames)

        def memory_mb_after(count):
            for number in range(count):
                camera.show(frames[number % 2])
            return pss_mb([station.client.status().pid])

        warm_mb = memory_mb_after(20)
        assert memory_mb_after(60) - warm_mb < 15


def test_the_manuals_listener_prints_frames(station, tmp_path):
    code = examples("streams.md")[0].replace("/var/lib/nasion", str(station.state))
    with running([sys.executable, "-uc", code], tmp_path / "out"), station.camera("door") as camera:
        takes = itertools.cycle([1, 2])
        until(lambda: camera.show(camera_frame(1, next(takes))) and (tmp_path / "out").read_text())
    assert "(480, 640)" in (tmp_path / "out").read_text()


def test_a_frames_key_gets_frames_until_it_is_revoked(start, tmp_path):
    listen = {"frames": free_endpoints()["source"]}
    station = start(listen=listen)
    keyring = Keyring(StateFolder(station.state))
    for name, role in ("kept", "frames"), ("revoked", "frames"), ("events", "subscriber"):
        keyring.grant(name, role, [], listen["frames"], tmp_path / name)
    (tmp_path / "events").write_text((tmp_path / "events").read_text().replace("subscriber", "frames"))
    with ExitStack() as stack:
        camera = stack.enter_context(station.camera())
        listeners = {}
        for name in "kept", "revoked", "events":
            listeners[name] = stack.enter_context(zmq.Context.instance().socket(zmq.SUB))
            Address(key_file=tmp_path / name).connect(listeners[name], "frames").subscribe("frame/")

        def hearing():
            camera.show(laser_scan())
            heard = {name for name, listener in listeners.items() if listener.poll(100)}
            for listener in listeners.values():
                while listener.poll(0):
                    listener.recv_multipart()
            return heard

        until(lambda: hearing() == {"kept", "revoked"})
        keyring.revoke("revoked")
        until(lambda: [hearing() for _ in range(3)] == [{"kept"}] * 3)
