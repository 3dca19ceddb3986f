"""Nothing is lost or doubled, whatever fails."""

import itertools
import os
import resource
import signal
import sys
import time

import msgspec
import numpy as np
import pytest
import zmq

from benchmarks import hosts, kills, soak
from benchmarks.poisoned import CRASH, HANG
from benchmarks.rig import laser_scan, pss_mb, results_of, running, until
from nasion.daemon.client.address import Address, local_endpoint
from nasion.daemon.client.connection import Client, read_reply
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.frames import Frame
from nasion.daemon.protocol.requests import Read, Tap
from nasion.daemon.protocol.wire import decode, encode
from nasion.daemon.storage.state_folder import StateFolder
from nasion.drivers.capture import Capture, ScanFile, Unreadable
from nasion.pipeline.scan import Mesh


def test_files_under_random_kills(tmp_path):
    outcome = kills.measure(tmp_path, files=100, kills=8)
    assert (outcome["lost"], outcome["doubled"], outcome["good_files_rejected"]) == (0, 0, 0)
    assert outcome["poison_rejected"] and outcome["subscriber_saw_each_once_in_order"]


def test_a_stream_keeps_its_memory_and_counts_every_skipped_frame(tmp_path):
    steady, overloaded = soak.measure(tmp_path, seconds=4)
    assert steady["results"] and steady["growth_after_warm_up_mb"] < 40
    assert overloaded["skipped"] and overloaded["uncounted"] == 0


@pytest.mark.skipif(not hosts.can_make_hosts(), reason="network namespaces need root")
def test_three_hosts_with_each_link_cut(tmp_path):
    outcome = hosts.measure(tmp_path, files=18, outage_s=1)
    assert (outcome["lost"], outcome["doubled"], outcome["rejected"], outcome["events_for_unknown_key"]) == (0, 0, 0, 0)
    assert outcome["subscriber_saw_each_once_in_order"]


def test_scans_that_crash_or_hang_a_worker_are_rejected_alone(tmp_path):
    (tmp_path / "settings.toml").write_text("[workers]\ncount = 2\ntimeout_s = 1.5")
    command = [sys.executable, "-m", "benchmarks.poisoned", "run", "--state", tmp_path, "--no-dashboard"]
    address = Address(tmp_path)
    with running(command, tmp_path / "log"), Sender(address, "bench") as sender, Client(address) as client:
        for name, content in {"crash": ScanFile(CRASH), "hang": ScanFile(HANG), "good": laser_scan(1)}.items():
            sender.send(Capture(content, name))
        assert sender.flush(200)
        errors = {result.source: result.error for result in results_of(client)}
    assert errors["good"] is None and "crashed" in errors["crash"] and "timeout" in errors["hang"]


def test_a_worker_keeps_nothing_of_the_files_that_it_has_read(station, export):
    def memory_mb_after(count):
        for _ in range(count):
            station.show(ScanFile(export(1)), name="scan.wrl")
        return pss_mb([station.client.status().workers[0].pid])

    warm_mb = memory_mb_after(3)
    assert memory_mb_after(25) - warm_mb < 20


def test_a_frame_id_gets_one_result(station):
    after = station.head()
    for _ in range(2):
        with Sender(station.address, "bench") as sender:
            sender.send(Capture(Unreadable("no luck"), frame_id="twice"))
            assert sender.flush(60) and sender.outcomes() == [("twice", "rejected")]
    assert [result.error for result in results_of(station.client, after)] == ["no luck"]


def test_a_scan_that_is_no_longer_news_is_not_live(station):
    assert station.show(laser_scan(1), captured_at=time.time() - 600).origin == "backlog"


def test_arrays_that_make_no_sense_are_rejected(station):
    points = np.random.default_rng(0).normal(size=(9, 3))
    assert "does not exist" in station.show(Mesh(points, np.array([[0, 1, 9]]))).error
    assert "not finite" in station.show(Mesh(points * np.nan)).error
    assert "view" in station.show(Mesh(points, view="sideways")).error


def test_a_disk_that_refuses_writes_stops_intake_and_loses_nothing(start):
    station = start()
    bus, limit = station.client.status().pid, resource.RLIMIT_FSIZE
    usual = resource.prlimit(bus, limit)
    resource.prlimit(bus, limit, (1, usual[1]))
    with Sender(station.address, "bench") as sender:
        for number in range(3):
            sender.send(Capture(laser_scan(1), str(number)))
        assert "intake has stopped" in until(lambda: station.client.status().problems)[0]
        assert not sender.outcomes() and not results_of(station.client)
        resource.prlimit(bus, limit, usual)
        assert sender.flush(120)
    assert [(result.seq, result.source) for result in results_of(station.client)] == [(1, "0"), (2, "1"), (3, "2")]
    assert station.client.status().pid == bus


def test_a_nearly_full_disk_stops_intake_until_there_is_room(start, export):
    station = start(journal={"keep_free_mb": 2**39}, watch={})
    (station.watched / "scan.wrl").write_bytes(export(1))
    health = until(lambda: (health := station.client.status()).sources[0].lag_s > 0.5 and health)
    assert "the disk is full" in health.problems[0] and health.head == 0
    start.stop()
    (station.watched / "scan.wrl").unlink()
    assert start(watch={}).wait_for(1)[0].faces


def test_old_results_and_pictures_expire(start):
    station = start(journal={"keep_events": 2, "keep_pictures_minutes": 0.005})
    for _ in range(4):
        station.show(laser_scan(1))
    page = until(lambda: (page := station.client.read(0)).oldest == 3 and page)
    assert [event.seq for event in page.events] == [3, 4]
    until(lambda: not list((station.state / "recent").iterdir()))


def test_a_subscriber_that_never_reads_holds_up_nobody(station):
    station.show(laser_scan(1))
    with station.address.dealer("subscriber") as stuck:
        for _ in range(3000):
            stuck.send(encode(Read(0, 1000)))
        assert station.show(laser_scan(2, take=1)).faces[0].identity.person == "sim-02"


def test_malformed_messages_are_dropped_and_counted(station):
    before = station.client.status().dropped_messages
    messages = [
        [b"\xff\xfe"],
        [b"[" * 5000],
        [b'{"type": "read", "version": 2}'],
        [b'{"type": "read", "after": -1, "ref": 7}'],
        [b'{"type": "read", "sizes": [9]}\0short'],
        [b'{"type": "forget", "person_id": "x"}'],
        [b'{"type": "status"}', b"a second part"],
        [b'{"type": "status"}' + b" " * 100_000],
    ]
    with station.address.dealer("subscriber") as link:
        link.rcvtimeo = 60_000
        replies = [link.send_multipart(parts) or read_reply(link.recv())[0] for parts in messages]
    assert {type(reply).__name__ for reply in replies} == {"Failure"} and replies[3].ref == 7
    assert station.client.status().dropped_messages == before + len(messages)


def test_events_are_also_published_under_whole_topics(station):
    with zmq.Context.instance().socket(zmq.SUB) as listener:
        listener.rcvtimeo = 60_000
        listener.connect(local_endpoint(StateFolder(station.state), "events"))
        for topic in b"result/cam1/", b"heartbeat/":
            listener.subscribe(topic)
        assert msgspec.json.decode(listener.recv_multipart()[1])["type"] == "heartbeat"
        results = [station.show(Unreadable("x"), source_id) for source_id in ("cam10", "cam1")]
        topic, body = next(parts for parts in iter(listener.recv_multipart, None) if parts[0] != b"heartbeat/")
    assert (topic, msgspec.json.decode(body)["seq"]) == (b"result/cam1/", results[1].seq)


def test_a_tap_gets_each_frame_with_its_result(station):
    after = station.head()
    with Client(station.address) as recorder:
        recorder.ask(Tap(after, wait=0))
        result = station.show(laser_scan(1), name="tapped")
        tapped, (message,) = recorder.exchange(Tap(after))
    frame, (depth,) = decode(msgspec.json.Decoder(Frame), message)
    assert (tapped.result, frame.name) == (result, "tapped")
    assert depth == laser_scan(1).depth_mm.tobytes()


def test_a_stopped_worker_does_not_hold_up_a_stream_and_is_reported(start):
    station = start(workers={"count": 2})
    with Sender(station.address, "camera", "latest") as sender:
        os.kill(frozen := station.client.status().workers[0].pid, signal.SIGSTOP)
        try:
            frames = (Capture(laser_scan(1, take=number % 2), tracked=True) for number in itertools.count())
            until(lambda: sender.send(next(frames)) and len(results_of(station.client)) > 20)
            assert until(lambda: station.alerts().keys() & {"worker_hung", "workers_missing"})
        finally:
            os.kill(frozen, signal.SIGCONT)
    times = [result.captured_at for result in results_of(station.client)]
    assert times == sorted(times)
