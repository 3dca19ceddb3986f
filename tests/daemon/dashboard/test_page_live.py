"""The Live, Health and Study views in a browser: what the operator sees while the station works."""

import re
import shutil
import socket

from playwright.sync_api import expect

from benchmarks.rig import laser_scan, until, write_whole
from nasion.daemon.client.sender import Sender
from nasion.drivers import write_scan
from nasion.drivers.capture import Capture, Unreadable
from tests.support.dashboard import (
    PATIENCE_S,
    downloaded_rows,
    next_of,
    open_page,
    posed_scan,
    set_tab_hidden,
    source_card,
)


def test_a_stranger_is_enrolled_from_the_screen_recognised_and_forgotten(station, page):
    with station.publisher("door") as scanner:
        open_page(page, station)
        assert "token" not in page.url
        door, dialog = source_card(page, "door"), page.get_by_role("dialog")
        scanner.publish(laser_scan(201))
        expect(door.locator(".verdict strong")).to_have_text("Unknown")
        expect(door.locator("circle").nth(8)).to_be_visible()

        door.get_by_role("button", name="Enrol").click()
        expect(dialog.get_by_label("Enrol this face as")).to_be_focused()
        page.keyboard.type("sim-201\n")
        expect(dialog).to_have_count(0)

        scanner.publish(laser_scan(201, take=1))
        expect(door.locator(".verdict.good strong")).to_have_text("sim-201")
        expect(door.locator(".label")).to_have_text("sim-201")
        seq = station.get("/api/results?source_id=door")["results"][0]["seq"]

        page.keyboard.press("3")
        page.get_by_role("button", name="sim-201").click()
        expect(page.get_by_role("row", name="New person sim-201 operator (dashboard)")).to_be_visible()
        expect(page.locator(".person h2")).to_have_text("sim-201")
        page.get_by_role("button", name="Forget").click()
        expect(dialog.get_by_role("button", name="Cancel")).to_be_focused()
        dialog.get_by_role("button", name="Forget").click()
        expect(page.get_by_role("row", name="Forgotten").first).to_be_visible()
        expect(page.locator("main")).not_to_contain_text("sim-201")
        assert station.http("GET", f"/api/results/{seq}/picture").status == 404

        page.keyboard.press("1")
        expect(door.get_by_text("No scan yet")).to_be_visible()
        scanner.publish(laser_scan(201, take=2))
        expect(door.locator(".verdict strong")).to_have_text("Unknown")
    assert not any(b"sim-201" in file.read_bytes() for file in station.state.rglob("*") if file.is_file())
    assert "sim-201" not in station.log.read_text()


def test_an_answer_that_breaks_off_is_asked_for_again(station, page):
    seq = station.scan(202, source_id="broken-off")["seq"]
    page.route(f"**/api/results/{seq}", lambda route: route.fulfill(body="{", content_type="application/json"), times=1)
    open_page(page, station)
    expect(source_card(page, "broken-off").locator("rect")).to_be_visible()


def test_a_name_fades_from_the_whole_live_view_and_old_scans_get_no_verdict(station, page):
    station.enrol(203, "sim-203")
    page.clock.install()
    with station.publisher("lobby") as scanner:
        open_page(page, station)
        lobby = source_card(page, "lobby")
        scanner.publish(laser_scan(203), "sim-203.wrl")
        expect(lobby.locator(".label")).to_have_text("sim-203")
        # Without pulses to correct it, the page takes the browser's clock for the station's.
        station.stop("dashboard", kill=True)
        try:
            page.clock.fast_forward(601_000)
            expect(lobby.locator(".verdict.shown")).to_have_count(0)
            assert "sim-203" not in page.content()
        finally:
            station.start("dashboard")

    with Sender(station.address, "archive") as sender:
        page.reload()
        sender.send(Capture(laser_scan(203), origin="replay"))
        assert sender.flush(PATIENCE_S)
        archive = source_card(page, "archive")
        expect(archive.locator("rect")).to_be_visible()
        expect(archive.locator(".tag")).to_have_text("Replay")
        expect(archive.locator(".verdict.shown")).to_have_count(0)
        expect(archive).not_to_contain_text("sim-203")


def test_a_cut_file_takes_the_name_away_and_its_late_rejection_spares_the_next_verdict(lab, page, export):
    lab.enrol(211, "sim-211")
    good, cut, following = export(211), export(212)[:100_000], export(211, take=2)
    open_page(page, lab)
    card = source_card(page, "vivid")
    write_whole(lab.scans / "good.wrl", good)
    expect(card.locator(".verdict.good strong")).to_have_text("sim-211")

    (lab.scans / "sim-212.wrl").write_bytes(cut)
    expect(card.locator(".verdict strong")).to_have_text(re.compile("File arriving|File incomplete"))
    expect(card).not_to_contain_text("sim-211")
    write_whole(lab.scans / "following.wrl", following)
    expect(page.locator(".activity li", has_text="Rejected")).to_have_count(1)
    expect(card.locator(".verdict.good strong")).to_have_text("sim-211")
    page.reload()
    expect(card.locator(".verdict.good strong")).to_have_text("sim-211")
    assert "sim-212" not in page.content()


def test_a_rejected_files_name_does_not_stay_on_the_live_view(station, page, tmp_path):
    write_scan(tmp_path / "sim-213.png", laser_scan(213))
    (tmp_path / "sim-213.json").unlink()
    page.clock.install()
    with station.publisher("desk") as scanner:
        open_page(page, station)
        verdict = source_card(page, "desk").locator(".verdict")
        scanner.publish_file(tmp_path / "sim-213.png")
        expect(verdict).to_contain_text(re.compile("Rejected.*camera"))
        expect(verdict).not_to_contain_text(re.compile("--|`"))
        with station.paused("dashboard"):
            page.clock.fast_forward(601_000)
            expect(verdict).not_to_have_class(re.compile("shown"))
            assert "sim-213" not in page.content()


def test_a_verdict_never_stands_over_the_previous_picture_and_e_takes_the_newest_of_two_sources(lab, page):
    page.set_viewport_size({"width": 1024, "height": 768})
    with lab.publisher("second") as scanner:
        scanner.publish(laser_scan(214))
        open_page(page, lab)
        card = source_card(page, "second")
        expect(card.locator("rect")).to_be_visible()
        for source_id in "second", "vivid":
            expect(source_card(page, source_id)).to_be_in_viewport(ratio=1)

        held = []
        page.route("**/picture", lambda route: held.append(route), times=1)
        scanner.publish(laser_scan(215, 216), "pair")
        expect(card.locator(".verdict strong")).to_have_text("2 unknown")
        expect(card.locator("img")).to_have_count(0)
        until(lambda: page.title() and held)
        page.keyboard.press("e")
        expect(page.get_by_role("dialog")).to_contain_text("pair")
        held[0].continue_()


def test_advice_is_shown_large_also_for_a_recognised_scan(station, page):
    station.enrol(204, "sim-204")
    with station.publisher("stool") as scanner:
        open_page(page, station)
        verdict = source_card(page, "stool").locator(".verdict")
        scanner.publish(posed_scan(204, movement_mm=6))
        expect(verdict).to_have_text(re.compile("sim-204(Hold still|Uncover your face)"))
        expect(verdict).to_have_class(re.compile("doubt"))
        assert verdict.locator("p").evaluate("line => parseFloat(getComputedStyle(line).fontSize)") >= 30
        scanner.publish(posed_scan(204, yaw=70))
        expect(verdict).to_contain_text("Turn right")


def test_a_check_shows_its_person_and_time_can_be_cancelled_and_says_who_failed_it(station, page):
    person_id = station.enrol(217, "sim-217")
    station.enrol(218, "sim-218")
    card, dialog = source_card(page, "gate"), page.get_by_role("dialog")

    def start_check():
        open_page(page, station, f"people?person_id={person_id}")
        page.get_by_role("button", name="Check next scan").click()
        dialog.get_by_label("Source").select_option("gate")
        dialog.get_by_role("button", name="Check", exact=True).click()
        expect(card.locator(".check")).to_contain_text(re.compile(r"Checking for sim-217\d+ s left"))

    with station.publisher("gate") as scanner:
        scanner.publish(laser_scan(218))
        scanner.flush()
        start_check()
        expect(card.locator(".verdict strong")).to_have_text("Ready")
        card.get_by_role("button", name="Cancel check").click()
        expect(card.locator(".check")).to_have_count(0)
        assert not any(source["check"] for source in station.get("/api/status")["sources"])
        start_check()
        scanner.publish(posed_scan(218, yaw=-25))
        expect(card.locator(".verdict.bad")).to_have_text("Not sim-217This is sim-218")
        expect(card.locator(".label")).to_have_text("sim-218")

    page.get_by_role("link", name="History").click()
    page.get_by_label("Source").select_option("gate")
    page.get_by_label("Decision").select_option("Check failed")
    expect(page.locator("tbody tr")).to_have_text([re.compile("Check failed.*Expected sim-217")])
    (row,) = downloaded_rows(page)
    assert (row["check"], row["expected_person"], row["seen_person"]) == ("failed", "sim-217", "sim-218")


def test_a_check_that_runs_out_says_so_and_hides_the_scan_before_it(station, page):
    person_id = station.enrol(217, "sim-217")
    with station.publisher("porch") as scanner:
        open_page(page, station)
        card = source_card(page, "porch")
        scanner.publish(laser_scan(217))
        expect(card.locator("rect")).to_be_visible()
        station.http("PUT", "/api/sources/porch/expectation", {"person_id": person_id, "seconds": 5})
        expect(card.locator(".verdict")).to_have_text("ReadyWaiting for the scan")
        expect(card.locator("rect")).to_be_hidden()
        expect(card.locator(".verdict strong")).to_have_text("Check ran out")


def test_a_stream_is_one_line_a_visit_which_outlasts_other_views_and_a_hidden_tab(station, page):
    station.reject(3, "earlier")
    lines = page.locator(".activity li")
    wall = laser_scan()
    with station.filming("camera", laser_scan(205)) as showing, station.events("source_id=camera") as events:
        open_page(page, station)
        expect(lines.filter(has_text="camera · Here now")).to_have_count(1)
        showing[:] = [wall]
        expect(lines.filter(has_text="camera · Stayed")).to_have_count(1)
        listed = lines.count()
        for _ in range(55):
            next_of(events, "result")

        page.keyboard.press("2")
        page.get_by_label("Source").select_option("camera")
        expect(page.locator("tbody tr")).to_have_text([re.compile("Unknown.*Visit.*Stayed")])
        page.get_by_label("Show").select_option("Visits only")
        (visit,) = downloaded_rows(page)
        assert (visit["decision"], int(visit["frames"]) > 0) == ("unknown", True)
        page.locator("tbody tr").click()
        expect(page.get_by_role("dialog", name=f"Result {visit['best_seq']}").locator("rect")).to_be_visible()
        page.go_back()
        page.get_by_label("Show").select_option("Scans and every frame")
        expect(page.locator("tbody tr")).to_have_count(50)

        page.get_by_role("link", name="Live").click()
        expect(lines).to_have_count(listed)
        set_tab_hidden(page, True)
        station.reject(1, "while-hidden")
        set_tab_hidden(page, False)
        expect(lines.first).to_contain_text("while-hidden")
        expect(lines).to_have_count(min(listed + 1, 50))


def test_a_person_is_guided_through_poses_at_a_camera_and_a_checks_answer_stays_there(station, page):
    turned = {"left": posed_scan(219, yaw=20), "right": posed_scan(219, yaw=-20)}
    card = source_card(page, "kiosk")

    def start_enrolment():
        card.get_by_role("button", name="Enrol").click()
        page.get_by_label("Name").fill("sim-219")
        page.keyboard.press("Enter")
        expect(card.locator(".shot.taken")).to_have_text(["Front"])
        expect(card.locator(".verdict strong")).to_have_text("Enrolling sim-219")

    with station.filming("kiosk", posed_scan(219)) as showing:
        open_page(page, station)
        expect(card.locator(".label")).to_have_text("Unknown")
        start_enrolment()
        card.get_by_role("button", name="Cancel").click()
        expect(card.locator(".verdict strong")).to_have_text("Unknown")
        start_enrolment()
        for side, scan in turned.items():
            expect(card.locator(".verdict.guide")).to_contain_text(side)
            showing[:] = [scan]
        expect(page.locator("#toasts")).to_contain_text("Enrolled sim-219")
        expect(card.locator(".verdict.good strong")).to_have_text("sim-219")

        # One frame answers a check, and the frames after it must not turn the card green again.
        other_id = station.enrol(217, "sim-217")
        showing[:] = [posed_scan(219)]
        with station.events("source_id=kiosk") as events:
            station.http("PUT", "/api/sources/kiosk/expectation", {"person_id": other_id})
            expect(card.locator(".verdict strong")).to_have_text("Not sim-217")
            head = station.head()
            next(event for event in events if event.get("seq", 0) > head + 10)
        assert card.locator(".verdict strong").inner_text() == "Not sim-217"
    (person,) = station.get("/api/people?search=sim-219")["people"]
    assert person["sample_count"] > 1


def test_a_sitting_goes_shot_by_shot_into_the_studys_table(lab, page):
    with lab.publisher("studio") as scanner:
        open_page(page, lab)
        card = source_card(page, "studio")
        verdict, next_shot = card.locator(".verdict"), card.locator(".sitting strong")
        card.get_by_role("button", name="Start a sitting").click()
        page.get_by_label("Participant").fill("sim-04")
        page.keyboard.press("Enter")
        expect(next_shot).to_have_text("Next: front")

        scanner.publish(laser_scan(4), "front.wrl")
        expect(verdict).to_have_text("sim-04Front · Enrolled · Fit for study")
        expect(next_shot).to_have_text("Next: left 45°")
        scanner.publish(posed_scan(4, yaw=45), "left.wrl")
        expect(card.locator(".shot.taken")).to_have_text(["front", "left 45°"])
        expect(verdict).not_to_contain_text(re.compile("again|turn", re.IGNORECASE))
        scanner.publish(laser_scan(221))
        expect(verdict.locator("strong")).to_have_text("Not sim-04")

        card.get_by_role("button", name="front").click()
        expect(next_shot).to_have_text("Next: front")
        scanner.publish(posed_scan(4, glasses=True))
        expect(verdict).to_contain_text("sim-04Not fit for study: ")
        card.get_by_role("button", name="End sitting").click()
        expect(page.locator("#toasts")).to_have_text("sim-04 still lacks: smile")
        expect(next_shot).to_have_count(0)

    page.get_by_role("link", name="Study").click()
    expect(page.get_by_role("row", name="sim-04").locator("td")).to_contain_text(["Taken", "Taken", "Missing"])
    (row,) = downloaded_rows(page)
    assert (row["front"], row["left 45°"], row["smile"]) == ("taken", "taken", "missing")
    open_page(page, lab, "history?source_id=studio&decision=check_failed")
    assert [(row["check"], row["sitting"]) for row in downloaded_rows(page)] == [("failed", "other_person")]
    page.get_by_label("Decision").select_option("Scan again")
    assert [row["sitting"] for row in downloaded_rows(page)] == ["unfit"]


def test_rejected_files_are_a_problem_until_they_are_mended_and_retried(lab, page, tmp_path):
    write_scan(tmp_path / "depth.png", laser_scan(222))
    (lab.scans / "day").mkdir()
    for number in range(3):
        write_whole(lab.scans / "day" / f"{number}.png", (tmp_path / "depth.png").read_bytes() + bytes(number))
    page.set_viewport_size({"width": 600, "height": 800})
    open_page(page, lab)
    page.get_by_role("link", name="1 problem").click()
    problem = page.locator(".summary.doubt li", has_text=re.compile("vivid.*camera"))
    expect(problem).to_be_visible()
    expect(problem).not_to_contain_text(re.compile("--|`"))
    assert lab.http("GET", "/healthz").status == 503
    row = page.get_by_role("row", name=re.compile("^vivid"))
    expect(row.locator("strong.bad")).to_be_visible()

    table = page.locator(".scroll", has=row)
    table.evaluate("table => table.scrollLeft = 90")
    problem.get_by_role("button", name="Retry").click()
    expect(page.locator("#toasts")).to_contain_text("tried again")
    expect(problem.get_by_role("link")).to_have_attribute("href", "#history?source_id=vivid&decision=rejected")
    shutil.copy(tmp_path / "depth.json", lab.scans / "day" / "intrinsics.json")
    expect(problem).to_have_count(0)
    expect(row).to_contain_text("Connected")
    expect(row.locator("strong.bad")).to_have_count(0)
    assert table.evaluate("table => table.scrollLeft") == 90


def test_a_hung_worker_and_the_lag_are_shown_on_live_and_health(lab, page):
    with lab.publisher("queue") as scanner:
        open_page(page, lab)
        verdict = source_card(page, "queue").locator(".verdict strong")
        scanner.publish(laser_scan(223))
        expect(verdict).to_have_text("Unknown")
        with lab.paused("worker"):
            for take in range(3):
                scanner.publish(laser_scan(222, take=take))
            expect(verdict).not_to_have_text("Unknown")
            expect(verdict).to_have_text("Not responding")
            page.get_by_role("link", name="Health").click()
            expect(page.locator(".summary.doubt")).to_contain_text("has not finished its scan")
            expect(page.locator(".tiles div", has_text="Waiting")).to_contain_text(re.compile(r"3for up to \d+ second"))
    expect(page.locator(".tiles div", has_text="Waiting")).to_contain_text("0no lag")


def test_a_sources_problem_a_sinks_error_and_the_missing_picture_model_are_shown(rig, page, tmp_path, monkeypatch):
    monkeypatch.setenv("NASION_MODELS", str(tmp_path))
    # A socket that is bound and does not listen refuses every connection.
    with socket.socket() as receiver:
        receiver.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{receiver.getsockname()[1]}/"
        (rig.state / "settings.toml").write_text(f'[sinks.doorbell]\nkind = "webhook"\nurl = "{url}"')
        open_page(page, rig.start("bus").start("dashboard").start("sink", "doorbell"))
        expect(page.locator(".notice")).to_contain_text("picture model")
        expect(page.locator(".notice")).not_to_contain_text("nasion")
        page.get_by_role("link", name="Health").click()
        sink = page.get_by_role("row", name="doorbell")
        expect(sink.locator(".badge")).to_have_text("Connected")
        with rig.publisher("lens") as scanner:
            scanner.report("the lens cap is on")
            expect(page.locator(".summary.doubt")).to_contain_text("lens: the lens cap is on")
        rig.reject(2)
        expect(sink).to_contain_text(re.compile(r"Problem.*refused.*02\d+ second"))
        metrics = set(rig.http("GET", "/metrics").body.decode().splitlines())
    assert {'nasion_sink_failing{sink="doorbell"} 1', 'nasion_sink_waiting_events{sink="doorbell"} 2'} <= metrics


def test_an_open_page_misses_no_result_while_the_bus_and_then_the_dashboard_restart(station, page):
    open_page(page, station)
    alarm, start = page.locator("#alarm"), station.head()
    with station.publisher("outage") as scanner:
        scanner.publish(laser_scan(202), "before")
        scanner.flush()
        station.stop("bus", kill=True)
        try:
            expect(alarm).to_contain_text("Its bus does not answer")
            expect(page).to_have_title("Station lost · nasion")
            for _ in range(3):
                scanner.publish(laser_scan(202), "while the bus is away")
        finally:
            station.start("bus")
        expect(alarm).to_be_empty()
        scanner.flush()

        station.stop("dashboard", kill=True)
        try:
            expect(alarm).to_contain_text("cannot be reached from this browser")
            for _ in range(3):
                scanner.publish(laser_scan(202), "while the dashboard is away")
            scanner.flush()
        finally:
            station.start("dashboard")
        expect(alarm).to_be_empty()
    expect(page.locator(f".activity li[data-seq='{start + 7}']")).to_be_visible()
    listed = page.locator(".activity li").evaluate_all("items => items.map(item => Number(item.dataset.seq))")
    assert [seq for seq in listed if seq > start] == list(range(start + 7, start, -1))
    page.get_by_role("link", name="Health").click()
    expect(page.locator(".summary", has_text=re.compile("bus.*restarted", re.IGNORECASE))).to_be_visible()


def test_a_starting_station_is_not_lost_and_a_finished_replay_gives_its_room_back(rig, page):
    (rig.state / "settings.toml").write_text("[dashboard]\nverdict_s = 0.5")
    rig.start("bus").head()
    with rig.paused("bus"):
        page.goto(rig.start("dashboard").link)
        expect(page.get_by_text("The station is starting")).to_be_visible()
        expect(page.locator("#alarm")).to_be_empty()
    expect(page.get_by_text("No scanner yet")).to_be_visible()
    with Sender(rig.address, "replay.door") as sender:
        sender.send(Capture(Unreadable("not a scan"), origin="replay"))
        expect(source_card(page, "replay.door")).to_be_visible()
    expect(source_card(page, "replay.door")).to_have_count(0)
    expect(page.get_by_text("No scanner yet")).to_be_visible()


def test_a_slow_scan_does_not_take_the_verdict_from_the_next(rig, page):
    page.goto(rig.start("bus").start("dashboard").link)
    expect(page.get_by_text("No scanner yet")).to_be_visible()
    with Sender(rig.address, "door") as sender:
        sender.send(Capture(laser_scan(204)))
        sender.send(Capture(Unreadable("the later scan")))
        expect(source_card(page, "door").locator(".verdict")).to_contain_text("The later scan")
        rig.start("worker")
        expect(page.locator(".activity li")).to_have_count(2)
        expect(source_card(page, "door").locator(".verdict")).not_to_contain_text("Not enrolled")


def test_one_of_two_workers_that_is_killed_is_reported(rig, page):
    rig.start("bus").start("worker")
    rig.parts["first worker"] = rig.parts.pop("worker")
    open_page(page, rig.start("worker").start("dashboard"), "health")
    expect(page.get_by_role("row", name="Ready")).to_have_count(2)
    rig.stop("first worker", kill=True)
    expect(page.locator(".summary.doubt")).to_contain_text("Only 1 of 2 workers")
