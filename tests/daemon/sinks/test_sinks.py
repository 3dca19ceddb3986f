"""Sinks against real receivers and a real bus. The test takes each step that a sink's process would."""

import json
import time
import tomllib
from contextlib import ExitStack, closing

import pytest

from benchmarks.rig import laser_scan, until
from nasion.daemon.client.connection import Client
from nasion.daemon.protocol.events import Identified, PersonChanged
from nasion.daemon.settings.model import settings_from_table
from nasion.daemon.settings.sinks import load_sink
from nasion.daemon.sinks import SinkContext
from nasion.daemon.sinks.runner import LONGEST_PAUSE_S, SinkRunner
from nasion.drivers.capture import Unreadable
from nasion.pipeline.errors import NasionError
from tests.support.commands import nasion
from tests.support.docs import examples
from tests.support.receivers import WebServer, certificate_for_loopback


def entry_of(table):
    return settings_from_table({"sinks": {"out": table}}).sinks["out"]


def sink_of(table, folder):
    entry = entry_of(table)
    return load_sink(entry.kind)(entry.settings, SinkContext("out", folder, ("door.1",)))


def seen(origin="live", age_s=0.0):
    return Identified("door.1", 1, origin, time.time(), "id", "sim-01", seq=7, time=time.time() - age_s)


@pytest.fixture
def runner_for(station, tmp_path):
    with ExitStack() as stack:
        client = stack.enter_context(Client(station.address, "subscriber", timeout_s=60))

        def make(table):
            return stack.enter_context(closing(SinkRunner(entry_of(table), SinkContext("out", tmp_path), client)))

        yield make


def reject(station, name, **details):
    return station.show(Unreadable("not a scan"), name=name, **details)


def step_until(runner, seq):
    until(lambda: runner.step() is not None and runner.report.after >= seq, 60, 0)


def test_a_webhook_gets_new_scans_signed_in_order_and_no_frames(station, web, runner_for, tmp_path):
    reject(station, "before")
    runner = runner_for({"kind": "webhook", "url": f"{web.url}/faces?room=é 1"})
    station.show(laser_scan(1, take=1), name="first")
    reject(station, "frame", source_id="camera", tracked=True)
    step_until(runner, reject(station, "second").seq)
    assert [event["source"] for event in web.events] == ["first", "second"]
    assert web.events[0]["faces"][0]["identity"]["person"] == "sim-01"
    post, secret, documented = web.posts[0], (tmp_path / "secret").read_text().strip(), {}
    exec(examples("sinks.md")[0], documented)
    assert post.path == "/faces?room=%C3%A9%201"
    assert documented["is_genuine"](post.headers, post.body, secret)
    assert not documented["is_genuine"](post.headers, post.body + b" ", secret)
    assert (tmp_path / "secret").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("status", [307, 401, 404, 429, 500])
def test_a_failure_is_tried_again_ever_more_slowly_and_survives_a_restart(station, web, runner_for, status):
    table = {"kind": "webhook", "url": f"{web.url}/secret-path"}
    runner = runner_for(table)
    last = [reject(station, name) for name in "ab"][-1]
    web.answer = lambda event: status
    assert [runner.step() for _ in range(7)] == [0.5, 1, 2, 4, 8, LONGEST_PAUSE_S, LONGEST_PAUSE_S]
    assert str(status) in runner.report.problem and "secret-path" not in runner.report.problem
    web.answer = lambda event: 200
    step_until(again := runner_for(table), last.seq)
    assert [event["source"] for event in web.events] == ["a", "b"]
    assert len({(post.path, post.headers["webhook-id"]) for post in web.posts}) == 2
    assert (again.report.problem, again.report.sent) == (None, 2)


def test_an_event_that_is_refused_for_good_is_reported_and_blocks_nothing(station, web, runner_for):
    runner = runner_for({"kind": "webhook", "url": web.url, "sources": ["bench"]})
    web.answer = lambda event: 422 if event["source"] == "bad" else 200
    bad, _, good = reject(station, "bad"), reject(station, "other", source_id="other"), reject(station, "good")
    step_until(runner, good.seq)
    assert [event["source"] for event in web.events] == ["good"]
    assert runner.report.refused == 1 and f"event {bad.seq} was refused" in runner.report.last_refusal


def test_an_outage_sends_no_forgotten_name_and_a_restore_no_old_event(start, web, tmp_path):
    station = start(people=[3])
    entry = entry_of({"kind": "webhook", "url": web.url})
    with Client(station.address, "subscriber", timeout_s=60) as client:
        runner = SinkRunner(entry, SinkContext("out", tmp_path), client)
        step_until(runner, reject(station, "old").seq)
        web.stop()
        station.show(laser_scan(3, take=1), name="waiting")
        assert runner.step() and "cannot be reached" in runner.report.problem
        nasion("people", "forget", "sim-03", "--state", station.state, in_process=True)
        web.start()
        step_until(runner, station.head())
        nasion("backup", tmp_path / "copy.tar", "--state", station.state, in_process=True)
        nasion("restore", tmp_path / "copy.tar", "--yes", "--state", station.state, in_process=True)
        step_until(runner, reject(station, "new").seq)
    assert [event.get("source") or event["change"] for event in web.events] == ["old", "forgotten", "new"]
    assert not any(b"sim-03" in post.body for post in web.posts)


def test_a_webhook_checks_the_certificate_and_gives_up_on_a_silent_receiver(tmp_path):
    server = WebServer(certificate_for_loopback(tmp_path / "own.pem")).start()
    (tmp_path / "url").write_text(f"\ufeff{server.url}/hook\r\n")
    (tmp_path / "token").write_text("Bearer abc\n")
    table = {"kind": "webhook", "url": {"file": str(tmp_path / "url")}}
    table["authorization"] = {"file": str(tmp_path / "token")}
    with pytest.raises(NasionError, match="certificate"):
        sink_of(table, tmp_path).send(seen(), "1")
    table["ca_file"] = str(tmp_path / "own.pem")
    sink_of(table, tmp_path).send(seen(), "1")
    assert [(post.path, post.headers["authorization"]) for post in server.posts] == [("/hook", "Bearer abc")]
    server.answer = lambda event: time.sleep(2) or 200
    with pytest.raises(NasionError, match="timed out"):
        sink_of(table | {"timeout_s": 0.2}, tmp_path).send(seen(), "2")
    server.stop()


def test_only_a_fresh_live_event_says_who_is_there_and_nothing_retained_holds_a_name(broker, runner_for, tmp_path):
    heard = broker.subscribe()
    sink = sink_of(broker.table, tmp_path)
    sink.keep_alive(station_answers=True)
    runner = runner_for(broker.table)
    events = seen(), seen(age_s=60), seen("backlog"), seen("replay"), PersonChanged("forgotten", "id", "root")
    for event in events:
        runner._deliver(sink, event, "1")
    sink.close()
    until(lambda: heard and heard[-1].payload == b"offline")
    config, *messages = heard
    assert [message.topic.removeprefix("nasion/") for message in messages] == [
        *("status", "live/door.1/identified", "now/door.1"),
        *["past/door.1/identified"] * 3,
        *("station/person_changed", "status"),
    ]
    entity, now = json.loads(config.payload), json.loads(messages[2].payload)
    assert (entity["state_topic"], entity["availability_topic"]) == ("nasion/now/door.1", "nasion/status")
    assert now == {"event_type": "recognised", "person": "sim-01", "seq": 7}
    assert now["event_type"] in entity["event_types"] and {message.qos for message in heard} == {1}
    retained = broker.subscribe()
    until(lambda: len(retained) == 2)
    assert {message.topic for message in retained} == {config.topic, "nasion/status"}


def test_a_visit_that_is_over_is_not_sent_as_somebody_who_is_there_now(station, broker, runner_for, monkeypatch):
    monkeypatch.setattr("nasion.daemon.sinks.runner.LIVE_WITHIN_S", 600)
    heard = broker.subscribe()
    runner = runner_for(broker.table | {"sources": ["over"]})
    with station.camera("over") as camera:
        for take in range(4):
            camera.show(laser_scan(1, take=take))
    step_until(runner, camera.visits(1)[-1].seq)
    until(lambda: any(message.topic == "nasion/now/over" and b"left" in message.payload for message in heard))
    topics = [message.topic for message in heard if "/over" in message.topic]
    assert "nasion/past/over/identified" in topics
    assert [topic for topic in topics if "/past/" not in topic][-2:] == ["nasion/live/over/left", "nasion/now/over"]
    assert not any(b"recognised" in message.payload for message in heard if "/now/" in message.topic)


def test_a_sink_with_a_damaged_bookmark_repeats_its_own_events_and_loses_none(station, web, runner_for, tmp_path):
    table = {"kind": "webhook", "url": web.url}
    reject(station, "before")
    runner = runner_for(table)
    step_until(runner, reject(station, "sent").seq)
    waiting = reject(station, "waiting")
    (tmp_path / "bookmark.json").write_bytes(bytes(40))
    step_until(runner_for(table), waiting.seq)
    assert [event["source"] for event in web.events] == ["sent", "sent", "waiting"]


def test_a_wrong_password_or_a_lost_broker_is_a_problem_that_shows_no_secret(broker, tmp_path, monkeypatch):
    sink = sink_of(broker.table, tmp_path)
    monkeypatch.setenv("BROKER_PASSWORD", "wrong-secret")
    with pytest.raises(NasionError, match=r"refused the connection: Not authorized$"):
        sink_of(broker.table, tmp_path)
    broker.stop()
    with pytest.raises(NasionError, match="lost"):
        sink.keep_alive(station_answers=True)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"kind": "webhook", "url": "http://receiver.example/"}, "unencrypted"),
        ({"kind": "mqtt", "url": "mqtt://receiver.example"}, "unencrypted"),
        ({"kind": "webhook", "url": "https://me:hunter2@receiver.example/"}, "no user or password"),
        ({"kind": "webhook", "url": "receiver.example/hunter2"}, "has to look like"),
        ({"kind": "webhook", "url": "https://receiver.example:hunter2"}, "has to look like"),
        ({"kind": "mqtt", "url": "mqtts://receiver.example", "username": "a", "password": "hunter2"}, "password"),
        ({"kind": "mqtt", "url": "mqtts://receiver.example", "topic": "a/#"}, "topic"),
        ({"kind": "webhok"}, "installed are: mqtt, webhook"),
    ],
)
def test_unsafe_or_mistaken_settings_are_refused_without_quoting_a_secret(table, cause):
    with pytest.raises(NasionError, match=cause) as refusal:
        entry_of(table)
    assert "hunter2" not in str(refusal.value)


def test_the_documented_settings_and_plug_in_work(tmp_path):
    sinks = settings_from_table(tomllib.loads(examples("sinks.md", "toml")[0]), tmp_path).sinks
    assert sinks["house"].settings.password.file == tmp_path / "mqtt-password"
    documented = {}
    exec(examples("sinks.md")[-1], documented)
    lines = documented["Lines"]
    lines(lines.Settings(file=tmp_path / "lines"), SinkContext("out", tmp_path)).send(seen(), "1")
    assert json.loads((tmp_path / "lines").read_text())["person"] == "sim-01"
