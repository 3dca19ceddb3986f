import functools
import http.server
import re
import threading

from playwright.sync_api import expect

from benchmarks.rig import laser_scan
from nasion.daemon.client.sender import Sender
from nasion.drivers import write_scan
from nasion.drivers.capture import Capture, Unreadable
from nasion.drivers.simulator import Scene, Simulator, Subject
from tests.support.dashboard import PATIENCE_S, Rig
from tests.support.docs import examples


def open_page(page, rig, view="live", link=None):
    page.goto(f"{link or rig.link}#{view}")
    expect(page.locator(".tools .badge")).to_have_text("Connected")


def source(page, source_id):
    return page.get_by_role("region", name=source_id, exact=True)


def test_a_stranger_is_enrolled_from_the_screen_recognised_and_forgotten(station, page):
    with station.publisher("door") as scanner:
        open_page(page, station)
        assert "token" not in page.url
        door, dialog = source(page, "door"), page.get_by_role("dialog")
        scanner.publish(laser_scan(201))
        expect(door.locator(".verdict strong")).to_have_text("Unknown")
        expect(door.locator("circle")).to_have_count(9)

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
        expect(page.get_by_role("row", name="Enrolled sim-201 operator (dashboard)")).to_be_visible()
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


def test_an_answer_that_breaks_off_is_asked_for_again(station, page):
    seq = station.scan(202, source_id="broken-off")["seq"]
    page.route(f"**/api/results/{seq}", lambda route: route.fulfill(body="{", content_type="application/json"), times=1)
    open_page(page, station)
    expect(source(page, "broken-off").locator("rect")).to_be_visible()


def test_a_name_fades_from_the_whole_live_view_and_old_scans_get_no_verdict(station, page):
    station.enrol(203, "sim-203")
    page.clock.install()
    with station.publisher("lobby") as scanner:
        open_page(page, station)
        lobby = source(page, "lobby")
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
        archive = source(page, "archive")
        expect(archive.locator("rect")).to_be_visible()
        expect(archive.locator(".tag")).to_have_text("Replay")
        expect(archive.locator(".verdict.shown")).to_have_count(0)
        expect(archive).not_to_contain_text("sim-203")


def test_a_finished_replay_gives_its_room_back(rig, page):
    (rig.state / "settings.toml").write_text("[dashboard]\nverdict_s = 0.5")
    page.goto(rig.start("bus").start("dashboard").link)
    expect(page.get_by_text("No scanner yet")).to_be_visible()
    with Sender(rig.address, "replay.door") as sender:
        sender.send(Capture(Unreadable("not a scan"), origin="replay"))
        expect(source(page, "replay.door")).to_be_visible()
    expect(source(page, "replay.door")).to_have_count(0)
    expect(page.get_by_text("No scanner yet")).to_be_visible()


def test_a_slow_scan_does_not_take_the_verdict_from_the_next(rig, page):
    page.goto(rig.start("bus").start("dashboard").link)
    expect(page.get_by_text("No scanner yet")).to_be_visible()
    with Sender(rig.address, "door") as sender:
        sender.send(Capture(laser_scan(204)))
        sender.send(Capture(Unreadable("the later scan")))
        expect(source(page, "door").locator(".verdict")).to_contain_text("The later scan")
        rig.start("worker")
        expect(page.locator(".activity li")).to_have_count(2)
        expect(source(page, "door").locator(".verdict")).not_to_contain_text("Not enrolled")


def test_advice_and_rejections_are_shown(station, page, tmp_path):
    (tmp_path / "empty.ply").write_bytes(b"")
    turned = Simulator().scan(Scene((Subject(204, yaw=60),)), 0).image
    with station.publisher("desk") as scanner:
        open_page(page, station)
        verdict = source(page, "desk").locator(".verdict")
        scanner.publish(turned)
        expect(verdict).to_contain_text(re.compile("turn", re.IGNORECASE))
        scanner.publish_file(tmp_path / "empty.ply")
        expect(verdict).to_contain_text(re.compile("Rejected.*empty"))
        page.get_by_role("link", name="Health").click()
        scanner.report("the lens cap is on")
        expect(page.locator(".summary")).to_contain_text("desk: the lens cap is on")
        expect(page.get_by_role("row", name=re.compile("^desk Problem 2 "))).to_be_visible()


def test_a_stream_is_listed_once_a_visit_and_can_be_enrolled_from(station, page):
    done = threading.Event()

    def film():
        with station.publisher("camera", stream=True) as camera:
            while not done.wait(0.1):
                camera.publish(laser_scan(205))

    laser_scan(205)
    filming = threading.Thread(target=film)
    filming.start()
    try:
        open_page(page, station)
        camera = source(page, "camera")
        expect(camera.locator(".label")).to_have_text("Unknown")
        camera.get_by_role("button", name="Enrol").click()
        name = page.get_by_label("Enrol this face as")
        name.wait_for()
        opened = station.head()
        with station.events(f"after={opened}") as events:
            next(event for event in events if event.get("seq", 0) > opened + 15)
        assert page.locator(".activity li", has_text="camera").count() < 10
        name.fill("sim-205")
        name.press("Enter")
        expect(camera.locator(".verdict strong")).to_have_text("sim-205")
    finally:
        done.set()
        filming.join()


def test_history_filters_opens_and_exports_and_keeps_names_as_text(station, page):
    name, file = "=<img src=x onerror=alert(1)> Zoë", "<b>bold</b>.wrl"
    person_id = station.enrol(206, name)
    seq = station.scan(206, name=file, source_id="shelf")["seq"]
    station.reject(55, "shelf")
    open_page(page, station, "history?source_id=shelf")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    page.get_by_role("button", name="Show older").click()
    expect(rows).to_have_count(56)
    station.reject(2, "shelf")
    page.get_by_role("button", name="Show 2 new results").click()

    page.get_by_label("Person").select_option(person_id)
    expect(rows).to_have_count(1)
    expect(rows.locator("td")).to_contain_text(["Recognised", name, "shelf", file])
    rows.get_by_role("button").press("Enter")
    expect(page.get_by_role("dialog", name=f"Result {seq}").locator(".label")).to_have_text(name)
    assert page.locator("b, img[src=x]").count() == 0
    page.keyboard.press("Escape")

    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    _, row = download.value.path().read_text("utf-8-sig").splitlines()
    assert f",match,'{name},{person_id}," in row

    page.get_by_label("To", exact=True).fill("2001-01-01T00:00")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.get_by_role("button", name="Clear filters").click()
    expect(rows).to_have_count(50)


def test_files_are_tried_and_enrolled_and_people_edited(station, page, tmp_path):
    write_scan(tmp_path / "first.wrl", laser_scan(207))
    write_scan(tmp_path / "second.png", laser_scan(207, take=1))
    open_page(page, station, "people")
    dialog, head = page.get_by_role("dialog"), station.head()

    carry = "text => { const held = new DataTransfer(); held.items.add(new File([text], 'first.wrl')); return held }"
    held = page.evaluate_handle(carry, (tmp_path / "first.wrl").read_text())
    page.dispatch_event("main", "drop", {"dataTransfer": held})
    expect(dialog.get_by_role("heading", name="Unknown")).to_be_visible()
    assert station.head() == head
    dialog.get_by_label("Enrol this face as").fill("sim-207")
    dialog.get_by_role("button", name="Enrol", exact=True).click()
    expect(dialog).to_have_count(0)

    page.get_by_label("Find a person").fill("M-207")
    expect(page.locator(".list li")).to_have_count(1)
    page.locator(".list li button").click()
    expect(page.locator(".person h2")).to_have_text("sim-207")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Add a sample").click()
    chooser.value.set_files([tmp_path / "second.json", tmp_path / "second.png"])
    expect(dialog.get_by_role("heading", name="sim-207")).to_be_visible()
    dialog.get_by_role("button", name="Enrol", exact=True).click()
    expect(page.locator(".person tbody tr")).to_have_count(2)

    page.get_by_role("button", name="Remove").first.click()
    dialog.get_by_role("button", name="Remove").click()
    expect(page.locator(".person tbody tr")).to_have_count(1)
    page.get_by_role("button", name="Rename").click()
    page.keyboard.type(" \n")
    expect(dialog.get_by_role("alert")).to_have_text("A name cannot be empty")
    page.keyboard.type("sim-207b\n")
    expect(page.locator(".person h2")).to_have_text("sim-207b")

    with station.publisher("gate") as scanner:
        scanner.publish(laser_scan())
        scanner.flush()
        page.get_by_role("button", name="Check next scan").click()
        dialog.get_by_label("Source").select_option("gate")
        dialog.get_by_role("button", name="Check", exact=True).click()
        expect(source(page, "gate")).to_contain_text("Checking the next scan")
        scanner.publish(laser_scan(208))
        expect(source(page, "gate").locator(".verdict.bad strong")).to_have_text("Not sim-207b")


def test_signing_in_to_read_and_being_revoked(station, page):
    page.goto(station.origin)
    page.get_by_label("Link or token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("form").get_by_role("alert")).to_contain_text("unknown or was revoked")
    page.get_by_label("Link or token").fill(station.tokens.add("hall", "read").text)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="People").click()
    expect(page.get_by_text("Read only")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Enrol|Try|Forget"))).to_have_count(0)
    station.tokens.revoke("hall")
    station.reject(1)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_every_view_fits_a_tablet_and_the_theme_is_remembered(station, page):
    station.scan(209, name="long-" * 40 + ".wrl")
    page.set_viewport_size({"width": 768, "height": 1024})
    open_page(page, station)
    for view in "Live", "History", "People", "Health":
        page.get_by_role("link", name=view).click()
        expect(page.get_by_role("heading", name=view, level=1)).to_be_attached()
        expect(page.locator("main .card:visible").first).not_to_be_empty()
        assert page.evaluate("document.documentElement.scrollWidth") <= 768
    page.get_by_role("button", name="light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(11, 14, 19)")


def test_the_documented_page_works_from_a_listed_origin_alone(page, tmp_path):
    def site():
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server, f"http://127.0.0.1:{server.server_port}"

    (listed_server, listed), (other_server, other) = site(), site()
    (settings,), (html,) = examples("subscribing.md", "toml"), examples("subscribing.md", "html")
    with Rig(tmp_path, settings.replace("http://localhost:3000", listed)) as rig, listed_server, other_server:
        rig.start_all()
        html = html.replace("http://127.0.0.1:8420", rig.origin).replace("TOKEN", rig.tokens.add("wall", "read").text)
        (tmp_path / "site").mkdir()
        (tmp_path / "site" / "index.html").write_text(html)
        with page.expect_response(re.compile("/api/events")):
            page.goto(listed)
        rig.enrol(1, "sim-01")
        expect(page.locator("#who")).to_have_text("unknown")
        page.wait_for_function("document.querySelector('#scan').naturalWidth === 640")
        rig.restart("dashboard")
        seq = rig.scan(1)["seq"]
        expect(page.locator("#who")).to_have_text("sim-01")

        page.goto(other)
        attempts = """async ([api, token, seq]) => {
            const worked = (promise) => promise.then(() => true, () => false);
            const body = JSON.stringify({ name: "intruder", seq, force: true });
            await worked(fetch(`${api}/people?token=${token}`, { method: "POST", mode: "no-cors", body }));
            const image = Object.assign(new Image(), { src: `${api}/results/${seq}/picture?token=${token}` });
            return [await worked(fetch(`${api}/people?token=${token}`)), await worked(image.decode())];
        }"""
        assert page.evaluate(attempts, [f"{rig.origin}/api", rig.token, seq]) == [False, False]
        assert [person["name"] for person in rig.get("/api/people")["people"]] == ["sim-01"]
        listed_server.shutdown()
        other_server.shutdown()
