import csv
import io
import json
import re
import subprocess
from datetime import UTC, datetime

import jsonschema
import numpy as np
import pytest
from PIL import Image

from benchmarks.rig import ROOT, laser_scan, until
from nasion.daemon.protocol.maintenance import Erase
from nasion.daemon.protocol.requests import Rename
from nasion.drivers import write_scan
from tests.support.dashboard import next_of
from tests.support.docs import examples


def test_a_result_has_its_picture_and_landmarks_in_that_pictures_pixels(station):
    result = station.get(f"/api/results/{station.scan(101)['seq']}")
    picture, scan = result["picture"], laser_scan(101)
    with Image.open(io.BytesIO(station.http("GET", picture["url"]).body)) as jpeg:
        assert jpeg.size == (picture["width"], picture["height"]) == (640, 640)
    ((face,), (pixels,)) = result["faces"], picture["faces"]
    for name, point in face["landmarks"].items():
        assert pixels["landmarks"][name] == pytest.approx((scan.camera.project(np.array(point)) + 0.5) * 3.2, abs=0.1)
    (left, top, right, bottom), (x, y) = pixels["box"], pixels["landmarks"]["nose_tip"]
    assert left < x < right and top < y < bottom


def test_erasing_a_result_takes_its_picture_away(station):
    seq = station.scan(102)["seq"]
    assert station.http("GET", f"/api/results/{seq}/picture").status == 200
    with station.events() as events:
        station.ask(Erase(first=seq, last=seq))
        next_of(events, "erased")
    assert station.http("GET", f"/api/results/{seq}/picture").status == 404
    assert station.http("GET", f"/api/results/{seq}").status == 404


def test_results_are_filtered_and_paged(station):
    person_id = station.enrol(103, "sim-103")
    station.reject(5, "paged")
    match = station.scan(103, source_id="paged")
    first = station.get("/api/results?source_id=paged&limit=4&person_id=")
    rest = station.get(f"/api/results?source_id=paged&limit=4&before={first['before']}")
    assert [r["seq"] for r in first["results"] + rest["results"]] == list(range(match["seq"], match["seq"] - 6, -1))
    assert rest["before"] is None
    moment = datetime.fromtimestamp(match["time"] - 1e-4, UTC).isoformat()
    for query in f"person_id={person_id}", "decision=match", f"since={match['time']}", f"since={moment}":
        assert station.get(f"/api/results?source_id=paged&{query}")["results"] == [match]


def test_the_export_has_every_page_and_no_formula(station):
    station.reject(260, "exported")
    with station.publisher("exported") as publisher:
        publisher.publish(laser_scan(104, 105), '=HYPERLINK("x"),\n.wrl')
    body = station.http("GET", "/api/results.csv?source_id=exported").body
    assert body.startswith(b"\xef\xbb\xbfseq,")
    rows = list(csv.DictReader(io.StringIO(body.decode("utf-8-sig"))))
    assert [row["decision"] for row in rows] == ["unknown"] * 2 + ["rejected"] * 260
    assert [row["face"] for row in rows[:3]] == ["0", "1", ""]
    assert rows[0]["source"] == '\'=HYPERLINK("x"),\\n.wrl'
    assert abs(float(rows[0]["yaw"])) < 30


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/api/results?persn_id=1", None, 400, "`persn_id`; choose from: person_id, "),
        ("GET", "/api/results?decision=maybe", None, 400, "`decision`; choose from: check_failed, "),
        ("GET", "/api/events?type=results", None, 400, "left, person_changed, result"),
        ("GET", "/api/results?limit=100000", None, 400, "limit"),
        ("GET", "/api/results?since=2031-05-04T09:00", None, 400, "zone"),
        ("GET", "/api/results.csv?until=nan", None, 400, "zone"),
        ("GET", "/api/results/many", None, 400, "seq"),
        ("GET", f"/api/results/{10**30}", None, 400, "seq"),
        ("GET", "/api/results/0", None, 404, "no result"),
        ("GET", "/api/results/-99/picture", None, 404, "no picture"),
        ("GET", "/api/events?after=soon", None, 400, "number"),
        ("GET", "/api/people/nobody", None, 404, "nobody"),
        ("GET", "/../tokens.py", None, 404, "Not Found"),
        ("DELETE", "/api/people/nobody", None, 400, "nobody"),
        ("POST", "/api/people", b"{", 400, "truncated"),
        ("POST", "/api/people", b'{"name": "\xff", "seq": 1}', 400, "UTF-8"),
        ("POST", "/api/people", {"name": "sim-00"}, 400, "seq"),
        ("POST", "/api/people", {"name": "sim-00", "seq": 10**9}, 400, "not kept"),
        ("GET", "/api/results.csv?time_zone=../Mars", None, 400, "Europe/Oslo"),
        ("GET", "/api/samples/999999/picture", None, 404, "no such sample"),
        ("POST", "/api/people", {"name": "sim-00", "person_id": "a", "seq": 1}, 400, "either"),
        ("POST", "/api/scans", b"x", 400, "either"),
        ("POST", "/api/scans?file=a.wrl:1&file=b.ply:1", b"xx", 400, "a.wrl and b.ply are both scans"),
        ("POST", "/api/scans?file=a.json:1&file=a.mtl:1", b"xx", 400, "none of these"),
        ("POST", "/api/scans?file=a.wrl:1", b"xx", 400, "less than was sent"),
        ("POST", "/api/scans?name=../a.wrl", b"x", 400, "without its folder"),
        ("POST", "/api/scans?name=a.png&sidecar=a.json:9", b"x", 400, "more than was sent"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(station, method, path, body, status, cause):
    answer = station.http(method, path, body)
    assert (answer.status, cause.lower() in answer.json["error"].lower()) == (status, True), answer.body


def test_too_large_an_upload_is_refused_before_it_is_sent(station):
    assert station.http("POST", "/api/scans?name=a.wrl", content_length=str(2**30)).status == 413


def test_an_upload_as_a_form_is_told_apart_from_a_bad_scan(station):
    answer = station.http("POST", "/api/scans?name=a.wrl", b"--x", content_type="multipart/form-data; boundary=x")
    assert (answer.status, "not a form" in answer.json["error"]) == (400, True)


def test_an_unreadable_upload_gives_its_cause(station):
    result = station.http("POST", "/api/scans?name=a.ply", b"").json
    assert ("empty" in result["error"], result["picture"]) == (True, None)


def test_events_resume_from_an_id_with_todays_names(station):
    person_id = station.enrol(106, "sim-106")
    with station.events() as events:
        start = next(events)
        assert (start["type"], start["reachable"]) == ("pulse", True)
        seq = station.scan(106)["seq"]
        assert next_of(events, "result")["faces"][0]["identity"]["person"] == "sim-106"
        station.ask(Rename(person_id=person_id, name="sim-106b"))
        assert next_of(events, "person_changed")["change"] == "renamed"
    for event_id in start["id"], str(seq - 1):
        with station.events("after=0", last_event_id=event_id) as events:
            result = next_of(events, "result")
            assert (result["seq"], result["faces"][0]["identity"]["person"]) == (seq, "sim-106b")
    with station.events(f"after={start['id']}&type=person_changed") as events:
        assert station.http("DELETE", f"/api/people/{person_id}").json["copies"] == []
        forgotten = next(event for event in events if event.get("change") == "forgotten")
        assert (forgotten["person_id"], forgotten["person"], forgotten["by"]) == (
            person_id,
            None,
            "operator (dashboard)",
        )


def test_a_listener_that_falls_far_behind_gets_each_event_once(station):
    start = station.head()
    with station.events(f"after={start}&source_id=flood") as stuck, station.events("source_id=flood") as also:
        station.reject(3, "elsewhere")
        station.reject(1100, "flood")
        with station.events(f"after={start}&source_id=flood") as late:
            for events in stuck, also, late:
                assert [next_of(events, "result")["seq"] for _ in range(1100)] == list(range(start + 4, start + 1104))


def test_expired_events_and_another_journal_are_announced(rig):
    (rig.state / "settings.toml").write_text("[journal]\nkeep_events = 2")
    rig.start("bus").start("dashboard").reject(6)
    until(lambda: rig.http("GET", "/api/status").json.get("oldest") == 5)
    with rig.events(last_event_id="1") as events:
        gap = next_of(events, "gap")
        assert (gap["reason"], gap["first"], gap["last"], next(events)["seq"]) == ("expired", 2, 4, 5)
        assert rig.http("GET", "/healthz").body == b"degraded\n"

        rig.stop("bus")
        assert next(event for event in events if event.get("reachable") is False)
        assert (rig.http("GET", "/healthz").body, rig.http("GET", "/api/results").status) == (b"down\n", 503)
        assert b"\nnasion_up 0\n" in rig.http("GET", "/metrics").body

        for file in rig.state.glob("journal.sqlite*"):
            file.unlink()
        rig.start("bus").reject(1)
        assert (next_of(events, "gap")["reason"], next_of(events, "result")["seq"]) == ("replaced", 1)
        assert rig.stop("dashboard") == 0
    assert "Traceback" not in rig.log.read_text()


def test_metrics_are_in_prometheus_format(station):
    with station.publisher("metered") as publisher:
        publisher.publish(laser_scan())
        publisher.flush()
        lines = station.http("GET", "/metrics").body.decode().splitlines()
    assert {"nasion_up 1", "nasion_workers 1", 'nasion_source_results_total{source="metered"} 1'} <= set(lines)
    line = r'# (HELP \w+ .+|TYPE \w+ (gauge|counter))|nasion_\w+(\{source="[\w.-]+"\})? [0-9.e+-]+'
    assert all(re.fullmatch(line, each) for each in lines)


def test_answers_fit_the_openapi_document_and_the_docs_list_every_request(station):
    document = station.http("GET", "/api/openapi.json", token=None).json
    given = {"person_id": station.enrol(107, "sim-107"), "seq": station.scan(107)["seq"]}
    requests = {(method.upper(), path) for path, methods in document["paths"].items() for method in methods}
    listed = re.findall(r"^\| `(\w+) (/\S+)` \|", (ROOT / "docs" / "subscribing.md").read_text(), re.MULTILINE)
    assert set(listed) == requests
    checked = 0
    for path in (path for method, path in requests if method == "GET" and "enrolments" not in path):
        content = document["paths"][path]["get"]["responses"]["200"]["content"]
        if schema := content.get("application/json", {}).get("schema"):
            jsonschema.validate(station.get(path.format(**given)), schema | {"components": document["components"]})
            checked += 1
    assert checked == 10


def test_the_documented_requests(station, tmp_path):
    write_scan(tmp_path / "scan.wrl", laser_scan(108))
    station.scan(108)
    (script,) = examples("subscribing.md", "sh")
    script = f"TOKEN={station.token}\n" + script.replace("http://127.0.0.1:8420", station.origin)
    script = script.replace("curl ", r"curl --noproxy '*' --fail --silent --write-out '\n' ")
    listed, tried = map(json.loads, subprocess.check_output(["sh", "-ec", script], cwd=tmp_path).splitlines())
    assert listed["results"][0]["faces"][0]["identity"]["decision"] == "unknown"
    assert tried["seq"] < 0 and len(tried["picture"]["faces"]) == 1
