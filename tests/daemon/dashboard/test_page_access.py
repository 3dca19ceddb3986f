"""Signing in to the page, its layout, and reaching it from other pages and other hosts."""

import base64
import functools
import hashlib
import http.server
import re
import subprocess
import threading
from contextlib import ExitStack

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from playwright.sync_api import expect

from benchmarks.hosts import Host, can_make_hosts
from benchmarks.rig import until
from tests.support.dashboard import (
    Rig,
    chromium,
    downloaded_rows,
    open_page,
    source_card,
)
from tests.support.docs import examples


def test_signing_in_to_read_and_being_revoked(station, page):
    page.goto(station.origin)
    page.get_by_label("Link or token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("form").get_by_role("alert")).to_contain_text("unknown here, or was revoked")
    page.get_by_label("Link or token").fill(f"{station.origin}/?token={station.tokens.add('hall', 'read').text}#live")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="People").click()
    expect(page.get_by_text("Read only")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Enrol|Try|Forget"))).to_have_count(0)
    station.tokens.revoke("hall")
    station.reject(1)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_revoked_link_leaves_the_sign_in_and_each_tab_keeps_its_own_token(station, page):
    revoked = station.tokens.add("former", "admin").text
    station.tokens.revoke("former")
    open_page(page, station, "study")
    open_page(page, station, "study", link=f"{station.origin}/?token={revoked}")
    expect(page.locator("#toasts")).to_contain_text("still signed in as operator")

    second = page.context.new_page()
    open_page(second, station, "study", link=f"{station.origin}/?token={station.tokens.add('porter', 'read').text}")
    expect(second.get_by_role("button", name="Sign out porter")).to_be_visible()
    for step in lambda: page.keyboard.press("3"), page.reload:
        with page.expect_request("**/api/people*") as request:
            step()
        assert request.value.headers["authorization"] == f"Bearer {station.token}"
    page.get_by_role("button", name="Sign out operator").click()
    for tab in page, second:
        expect(tab.get_by_role("heading", name="Sign in")).to_be_visible()


def test_every_view_fits_a_tablet_and_the_theme_is_remembered(station, page):
    station.scan(209, name="long-" * 40 + ".wrl")
    page.set_viewport_size({"width": 768, "height": 1024})
    open_page(page, station)
    for view in "Live", "History", "People", "Health", "Study":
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


@pytest.mark.skipif(not can_make_hosts(), reason="making network namespaces needs root")
def test_the_page_works_over_tls_from_another_host(rig, browser, tmp_path):
    """The two hosts are network namespaces that are joined to each other and to nothing else."""
    with ExitStack() as stack:
        server, desk = Host(stack, rig.log), Host(stack, rig.log)
        server.ip(f"link add wire type veth peer name wire netns {desk.pid}")
        for host, number in (server, 1), (desk, 2):
            host.ip(f"address add 10.77.0.{number}/24 dev wire")
            # Chromium aborts its requests when the network changes, as it does when an IPv6 address settles later.
            host.ip("link set wire addrgenmode none")
            host.ip("link set wire up")
        link_state = ["nsenter", "--target", str(desk.pid), "--net", "ip", "link", "show", "wire"]
        until(lambda: b"state UP" in subprocess.check_output(link_state))
        rig.start("bus")
        dashboard = server.start("dashboard", "--state", rig.state, "--listen", "10.77.0.1", stdout=subprocess.PIPE)
        link = dashboard.stdout.readline().decode().split()[1]
        assert link.startswith("https://10.77.0.1:")

        # The browser trusts this one key, as an operator does after comparing the fingerprint.
        key = x509.load_pem_x509_certificate((rig.state / "dashboard" / "certificate.pem").read_bytes()).public_key()
        digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
        trust = f"--ignore-certificate-errors-spki-list={base64.b64encode(digest).decode()}"
        launcher = tmp_path / "chromium-at-the-desk"
        launcher.write_text(f'#!/bin/sh\nexec nsenter --target {desk.pid} --net chromium {trust} "$@"\n')
        launcher.chmod(0o700)
        page = stack.enter_context(chromium(browser.browser_type, launcher, "10.77.0.1")).new_page()
        open_page(page, rig, link=link)
        rig.reject(1, "remote")
        expect(source_card(page, "remote").locator(".verdict")).to_contain_text("Not a scan")
        page.get_by_role("link", name="History").click()
        assert [row["error"] for row in downloaded_rows(page)] == ["not a scan"]
