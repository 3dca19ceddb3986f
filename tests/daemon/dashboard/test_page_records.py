"""The History and People views in a browser."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from benchmarks.rig import laser_scan
from nasion.daemon.client.sender import Sender
from nasion.daemon.protocol.requests import Rename
from nasion.drivers import write_scan
from nasion.drivers.capture import Capture, Unreadable
from tests.support.dashboard import (
    PATIENCE_S,
    downloaded_rows,
    drop_files,
    open_page,
    posed_scan,
    set_tab_hidden,
)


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
    expect(page.locator(".heading")).to_contain_text("1 match")
    expect(rows.locator("td")).to_contain_text(["Recognised", name, "shelf", file])
    rows.get_by_role("button").press("Enter")
    expect(page.get_by_role("dialog", name=f"Result {seq}").locator(".label")).to_have_text(name)
    assert page.locator("b, img[src=x]").count() == 0
    page.keyboard.press("Escape")

    (row,) = downloaded_rows(page)
    assert (row["decision"], row["person"], row["person_id"]) == ("match", f"'{name}", person_id)

    page.get_by_label("To", exact=True).fill("2001-01-01")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.get_by_role("button", name="Clear filters").click()
    expect(rows).to_have_count(50)


def test_rows_scrolling_and_the_open_result_outlast_reload_back_a_rename_and_a_hidden_tab(station, page):
    person_id = station.enrol(231, "sim-231")
    station.reject(20, "long")
    seq = station.scan(231, source_id="long")["seq"]
    station.reject(60, "long")
    open_page(page, station, "history?source_id=long")
    page.get_by_role("button", name="Show older").click()
    page.locator(f"tr[data-seq='{seq}']").dblclick()
    dialog = page.get_by_role("dialog", name=f"Result {seq}")
    expect(dialog).to_be_visible()
    scrolled = page.evaluate("scrollY")
    assert scrolled > 1000 and f"result={seq}" in page.url

    def expect_same_place(name):
        expect(dialog.locator("h3")).to_have_text(name)
        expect(page.locator("dialog")).to_have_count(1)
        expect(page.locator(f"tr[data-seq='{seq}']")).to_contain_text(name)
        expect(page.locator("tbody tr")).to_have_count(81)
        assert page.evaluate("scrollY") == scrolled

    page.reload()
    expect_same_place("sim-231")
    station.ask(Rename(person_id=person_id, name="sim-231b"))
    expect_same_place("sim-231b")
    set_tab_hidden(page, True)
    station.ask(Rename(person_id=person_id, name="sim-231c"))
    station.reject(1, "long")
    set_tab_hidden(page, False)
    expect_same_place("sim-231c")
    expect(page.locator("button", has_text="Show 1 new result")).to_be_attached()
    page.evaluate("location.hash = '#health'")
    expect(page.locator("dialog")).to_have_count(0)
    page.go_back()
    expect_same_place("sim-231c")
    page.go_back()
    expect(page.locator("dialog")).to_have_count(0)
    assert page.evaluate("scrollY") == scrolled


def test_an_export_of_one_person_names_nobody_else_and_agrees_with_the_page(station, page):
    person_id = station.enrol(232, "sim-232")
    station.enrol(233, "sim-233")
    station.scan(laser_scan(232, 233), source_id="gone")
    open_page(page, station, f"history?person_id={person_id}")
    page.get_by_label("Source").select_option("gone")
    today = datetime.now(ZoneInfo("Asia/Kolkata")).date()
    page.get_by_label("From", exact=True).fill(str(today + timedelta(days=2)))
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.get_by_label("From", exact=True).fill(str(today - timedelta(days=1)))
    page.get_by_label("To", exact=True).fill(str(today))
    expect(page.locator("tbody tr")).to_have_count(1)

    (row,) = downloaded_rows(page)
    assert row["person"] == "sim-232" and "sim-233" not in str(row)
    expect(page.locator("tbody time")).to_contain_text(row["captured_at"][11:19])
    page.locator("tbody tr").click()
    expect(page.locator("dialog .label", has_text="sim-232")).to_have_text(f"{row['face']} · sim-232")


def test_a_replaced_result_counts_once(station, page):
    with Sender(station.address, "parts") as sender:
        for capture in (
            Capture(Unreadable("cut short"), "a.xyz", frame_id="part"),
            Capture(laser_scan(232), "a.xyz", replaces="part"),
        ):
            sender.send(capture)
            assert sender.flush(PATIENCE_S)
    open_page(page, station, "history?source_id=parts")
    expect(page.locator(".heading")).to_contain_text("1 match")
    assert [row["error"] for row in downloaded_rows(page)] == [""]
    assert len(station.get("/api/results?source_id=parts")["results"]) == 2


def test_files_are_enrolled_and_samples_told_apart(station, page, tmp_path):
    write_scan(tmp_path / "first.wrl", laser_scan(207))
    write_scan(tmp_path / "second.png", laser_scan(207, take=1))
    camera_file = (tmp_path / "second.json").rename(tmp_path / "my camera.json")
    open_page(page, station, "people")
    dialog, toasts, samples = page.get_by_role("dialog"), page.locator("#toasts"), page.locator(".samples li")

    drop_files(page, tmp_path)
    expect(toasts).to_contain_text("is a folder")
    for message in "Enrolled sim-207", "sim-207 already has this scan":
        head = station.head()
        drop_files(page, tmp_path / "first.wrl")
        dialog.get_by_label("Enrol this face as").fill("sim-207")
        assert station.head() == head
        dialog.get_by_role("button", name="Enrol", exact=True).click()
        expect(toasts).to_contain_text(message)

    page.get_by_label("Find a person").fill("M-207")
    expect(page.locator(".person h2")).to_have_text("sim-207")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Add a sample").click()
    (person,) = station.get("/api/people?search=sim-207")["people"]
    station.ask(Rename(person_id=person["person_id"], name="sim-207b"))
    chooser.value.set_files([camera_file, tmp_path / "second.png"])
    expect(dialog).to_contain_text("Decided byShape")
    dialog.get_by_role("button", name="Add sample").click()
    expect(toasts).to_contain_text("Added a sample to sim-207b")
    first, second = (sample["sample_id"] for sample in station.get(f"/api/people/{person['person_id']}")["samples"])
    expect(samples).to_contain_text([f"Sample {first}first.wrl", f"Sample {second}second.png"])
    expect(samples.locator("img")).to_have_count(2)
    expect(page.locator(".list img")).to_have_count(1)

    page.get_by_role("button", name="Remove").first.dblclick()
    expect(page.locator("dialog")).to_have_count(1)
    dialog.get_by_role("button", name="Remove").click()
    expect(samples).to_have_count(1)
    page.get_by_role("button", name="Rename").click()
    page.keyboard.type(" \n")
    expect(dialog.get_by_role("alert")).to_have_text("A name cannot be empty")
    page.keyboard.type("sim-207c\n")
    expect(page.locator(".person h2")).to_have_text("sim-207c")
    changes = ["sim-207b → sim-207c", f"Sample {first} removed", f"Sample {second} added", "sim-207 → ", "New person"]
    expect(page.locator(".log tbody tr")).to_contain_text(changes)


def test_every_failed_gate_is_shown_and_only_those_are_overridden(station, page):
    person_id = station.enrol(244, "sim-244")
    station.enrol(235, "sim-235")
    seq = station.scan(posed_scan(236, yaw=42, glasses=True))["seq"]
    open_page(page, station, f"people?person_id={person_id}&result={seq}")
    dialog = page.get_by_role("dialog")
    gates, anyway = dialog.locator(".gates li"), dialog.get_by_role("button", name="Enrol anyway")
    for name in "sim-235", "sim-244":
        dialog.get_by_label("Enrol this face as").fill(name)
        expect(anyway).to_be_hidden()
        page.keyboard.press("Enter")
        expect(gates).to_contain_text(["poor", re.compile(f"unlike.*{name}")])
    expect(dialog).not_to_contain_text(re.compile("--|`|force"))
    with page.expect_request("**/api/people") as request:
        anyway.click()
    assert request.value.post_data_json["override"] == ["poor_scan", "unlike_person"]
    expect(page.locator(".samples li").last).to_contain_text("Unlike the others")
    expect(page.locator(".log tbody tr").first).to_contain_text("added Forced")
    assert station.scan(244)["person_id"] == person_id


def test_one_of_two_faces_has_to_be_chosen_and_is_marked(station, page):
    seq = station.scan(laser_scan(237, 238))["seq"]
    open_page(page, station, f"history?result={seq}")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Enrol this face as").fill("sim-237")
    expect(dialog.get_by_role("button", name="Enrol", exact=True)).to_be_disabled()
    expect(dialog.locator(".chosen")).to_have_count(0)
    leftmost = min(dialog.locator("rect").all(), key=lambda frame: frame.bounding_box()["x"])
    leftmost.click()
    assert dialog.locator(".chosen rect").bounding_box()["x"] < dialog.locator(".passed-over rect").bounding_box()["x"]
    dialog.get_by_role("button", name="Enrol", exact=True).click()
    expect(dialog).to_have_count(0)
    assert station.scan(237)["faces"][0]["identity"]["person"] == "sim-237"


def test_a_depth_image_is_dropped_with_its_picture_and_the_decision_rests_on_both(station, page, real_scans):
    folder = real_scans / "colour-near"
    open_page(page, station, "people")
    dialog = page.get_by_role("dialog")
    drop_files(page, *folder.glob("p02_0_*"), folder / "intrinsics.json")
    dialog.get_by_label("Enrol this face as").fill("p02")
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    drop_files(page, folder / "intrinsics.json", *folder.glob("p02_2_*"))
    expect(dialog.locator("h3")).to_have_text("p02")
    expect(dialog).to_contain_text("Decided byShape and picture")


def test_a_doubt_about_a_file_is_shown_without_flags(station, page, tmp_path):
    write_scan(tmp_path / "a_depth.png", laser_scan(239))
    (tmp_path / "a_color.png").write_bytes(b"not a picture")
    open_page(page, station, "people")
    drop_files(page, *tmp_path.glob("a_*"))
    expect(page.locator("dialog .note.doubt")).to_contain_text("a_color.png")
    messages = {
        "give it in the source's `units` setting (or with --units)": "Give it in the source's “units” setting",
        "add 'a (2).json', or name a file with --intrinsics; it needs fx": "Add 'a (2).json'; it needs fx",
        "there is no such sample: `nasion people list NAME` shows them": "There is no such sample",
    }
    rewrite = "async messages => messages.map((await import('./format.js')).plainMessage)"
    assert page.evaluate(rewrite, [*messages]) == [*messages.values()]


def test_search_folds_names_and_no_other_persons_forget_button_is_left_at_hand(station, page):
    station.enrol(240, "Sim Øł\u2019đß 240")
    station.enrol(241, "Sim Øł\u2019đß 241")
    open_page(page, station, "people")
    search, heading = page.get_by_label("Find a person"), page.locator(".person h2")
    for text, number in ("241 ol'dss", 241), ("240 SIM", 240), ("oldss", 240):
        search.fill(text)
        expect(heading).to_contain_text(str(number))
    expect(page.locator(".list li")).to_have_count(2)
    page.get_by_role("button", name="Forget").click()
    page.get_by_role("dialog").get_by_role("button", name="Forget").click()
    expect(page.get_by_text("Nobody is chosen")).to_be_visible()
    expect(page.get_by_role("heading", name="People")).to_be_focused()
    search.fill("nobody at all")
    expect(page.get_by_text("Nobody has that name")).to_be_visible()
    expect(page.get_by_role("button", name="Forget")).to_have_count(0)


def test_the_log_goes_past_twenty_rows_and_shows_tokens(station, page):
    station.tokens.add("visitor", "read", by="admin-1")
    station.tokens.revoke("visitor", by="admin-2")
    person_id = station.enrol(242, "sim-242")
    for number in range(22):
        station.ask(Rename(person_id=person_id, name=f"sim-242-{number}"))
    open_page(page, station, "people")
    expect(page.locator(".log tbody tr")).to_have_count(20)
    page.get_by_role("button", name="Show older").click()
    for row in "sim-242 → sim-242-0", "token granted visitor admin-1", "token revoked visitor admin-2":
        expect(page.get_by_role("row", name=row)).to_be_visible()
