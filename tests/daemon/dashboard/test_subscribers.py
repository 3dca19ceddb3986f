import asyncio
import json
import os
import shutil
import socket
import sys
from itertools import islice
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from benchmarks.rig import ROOT, laser_scan, until
from nasion.daemon import Gap, subscribe
from nasion.daemon.protocol.requests import Status
from nasion.daemon.protocol.schemas import schema_files
from nasion.pipeline.errors import NasionError
from tests.support.dashboard import PATIENCE_S, printing
from tests.support.docs import examples

SCHEMAS = ROOT / "docs" / "schemas"


def numbers(events, count):
    return [event.seq for event in islice(events, count)]


def test_every_kind_of_subscriber_outlives_the_bus_and_is_told_of_gaps(rig):
    """All three begin before the station does."""
    plain = "import msgspec, sys; from nasion.daemon import subscribe\n"
    show = "print(msgspec.json.encode(event).decode(), flush=True)"
    loop = f"for event in subscribe(0, state=sys.argv[1]): {show}"
    programs = [plain + loop, f"{plain}import asyncio\nasync def main():\n async {loop}\nasyncio.run(main())"]
    with (
        printing(sys.executable, "-Pc", programs[0], rig.state) as first,
        printing(sys.executable, "-Pc", programs[1], rig.state) as second,
        printing("node", ROOT / "examples" / "subscriber.mjs", rig.state, "0") as third,
    ):

        def all_print(expected):
            for process in first, second, third:
                events = map(json.loads, islice(process.stdout, len(expected)))
                assert [event.get("seq") or event["reason"] for event in events] == list(expected)

        rig.start("bus").reject(150)
        rig.restart("bus")
        rig.reject(5)
        all_print(range(1, 156))

        rig.stop("bus")
        for file in rig.state.glob("journal.sqlite*"):
            file.unlink()
        rig.start("bus").reject(2)
        all_print(["replaced", 1, 2])


def test_expired_events_are_a_gap_also_over_tcp(rig, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        endpoint = f"tcp://127.0.0.1:{free.getsockname()[1]}"
    (rig.state / "settings.toml").write_text(f'[journal]\nkeep_events = 2\n[listen]\nsubscriber = "{endpoint}"')
    rig.start("bus").reject(6)
    assert rig.command("keys", "add", "subscriber", "wall", "--out", tmp_path / "wall.key").returncode == 0
    until(lambda: rig.ask(Status()).oldest == 5)
    gap, *rest = subscribe(1, key_file=tmp_path / "wall.key", follow=False)
    assert (gap, numbers(rest, 9)) == (Gap("expired", 2, 4), [5, 6])
    with printing("node", ROOT / "examples" / "subscriber.mjs", rig.state, "1") as node:
        assert json.loads(node.stdout.readline()) == {"type": "gap", "reason": "expired", "first": 2, "last": 4}


def test_from_now_means_from_the_call_and_a_second_loop_goes_on(station):
    head, events = station.head(), subscribe(state=station.state)
    station.reject(3)
    assert numbers(events, 1) + numbers(events, 2) == [head + 1, head + 2, head + 3]


def test_a_bookmark_repeats_only_the_event_that_was_not_finished(station, tmp_path):
    def again(**options):
        return subscribe(state=station.state, bookmark=tmp_path / "place", **options)

    head = station.head()
    again()
    station.reject(4)
    assert numbers(again(), 2) == [head + 1, head + 2]
    assert numbers(again(since=0, follow=False), 9) == [head + 2, head + 3, head + 4]
    assert list(again(follow=False)) == []


def test_a_bookmark_of_format_1_opens_and_others_are_refused(station, tmp_path):
    bookmark = Path(shutil.copy(Path(__file__).with_name("version-1") / "bookmark.json", tmp_path))
    assert next(iter(subscribe(state=station.state, bookmark=bookmark))) == Gap("replaced")
    for text, cause in ('{"version": 2}', "newer release"), ("notes", "not a subscriber's bookmark"):
        bookmark.write_text(text)
        with pytest.raises(NasionError, match=cause):
            subscribe(state=station.state, bookmark=bookmark)
        assert bookmark.read_text() == text


def test_a_waiting_async_loop_can_be_cancelled(station):
    async def wait_in_vain():
        async with asyncio.timeout(0.2):
            async for event in subscribe(state=station.state):
                pytest.fail(f"{event} came")

    with pytest.raises(TimeoutError):
        asyncio.run(wait_in_vain())


def test_the_documented_programs(station, tmp_path):
    station.enrol(301, "sim-301")
    seq = station.scan(301, name="last.wrl")["seq"]
    (tmp_path / "nasion").symlink_to(station.state)
    environment = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
    lines = "vivid match sim-301\n", f"{seq} last.wrl 1\n"
    for program, line in zip(examples("subscribing.md", "python"), lines, strict=True):
        (tmp_path / "work").mkdir(exist_ok=True)
        with printing(sys.executable, "-Pc", program, cwd=tmp_path / "work", env=environment) as process:
            assert line in process.stdout


def test_the_schemas_are_current():
    committed = {str(path.relative_to(SCHEMAS)): path.read_text() for path in SCHEMAS.rglob("*.json")}
    assert committed == schema_files(), "run `python -m nasion.daemon.protocol.schemas docs/schemas`"


def test_the_protocol_pages_messages_work_and_the_answers_fit_the_schemas(station):
    def fitting(name, message):
        jsonschema.validate(message, json.loads((SCHEMAS / "v1" / f"{name}.json").read_text()))
        return message

    def exchange(role, message, buffer=b""):
        with station.address.dealer(role) as dealer:
            dealer.rcvtimeo = dealer.sndtimeo = PATIENCE_S * 1000
            dealer.send(json.dumps(message).encode() + (buffer and b"\0" + buffer))
            return json.loads(dealer.recv())

    read, page, frame, report = map(json.loads, examples("protocol.md", "json"))
    fitting("reply", page)
    assert fitting("to-source", exchange("source", fitting("from-source", report)))["missing"] == ["0001"]
    head, depth = station.head(), np.rint(laser_scan(302).depth_mm * 10).astype("<u2")
    assert fitting("to-source", exchange("source", fitting("from-source", frame), depth.tobytes()))["type"] == "ack"
    page = fitting("reply", exchange("subscriber", fitting("subscriber-request", read) | {"after": head}))
    assert (page["ref"], len(fitting("event", page["events"][0])["faces"])) == (7, 1)
    assert "version" in fitting("reply", exchange("subscriber", read | {"version": 2}))["error"]
