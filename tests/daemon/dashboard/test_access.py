import hashlib
import os
import shlex
import socket
import ssl
import stat
import subprocess
from pathlib import Path

import pytest

from benchmarks.rig import NASION, until
from nasion.daemon.dashboard import address
from nasion.daemon.dashboard.api import ENDPOINTS
from nasion.daemon.dashboard.security.tls import certificate_files
from nasion.daemon.dashboard.security.tokens import Tokens, link_of
from nasion.daemon.settings.dashboard import DashboardSettings
from nasion.daemon.settings.model import load_settings
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError
from tests.support.dashboard import LISTED_ORIGIN, PATIENCE_S
from tests.support.docs import examples


def test_every_request_needs_a_token_and_every_change_an_admins(station):
    reader = station.tokens.add("looker", "read").text
    wrong = [None, "operator.0", "operator", "../address.x", "é", reader.replace("looker", "operator")]
    assert {each.path for each in ENDPOINTS if each.access is None} == {"/healthz", "/api/openapi.json"}
    for each in (each for each in ENDPOINTS if each.access):
        path = each.path.format(seq=1, person_id="a", sample_id=1, source_id="a", enrolment_id="a")
        assert {station.http(each.method, path, token=token).status for token in wrong} == {401}
        if each.method != "GET":
            assert station.http(each.method, path, token=reader).status == 403
    assert station.http("GET", "/api/results/1?keep=true", token=reader).status == 403
    assert station.http("GET", f"/api/session?token={reader}", token=None).json["name"] == "looker"
    assert reader not in station.log.read_text()


def test_revoking_ends_an_open_stream(station):
    with station.events(token=station.tokens.add("brief", "read").text) as events:
        next(events)
        station.tokens.revoke("brief")
        station.reject(1)
        assert {event["type"] for event in events} <= {"pulse"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9000"}, 200),
        ({"host": "[::1]"}, 200),
        ({"host": "Scanner.test:1", "origin": "http://scanner.test:1"}, 200),
        ({"origin": LISTED_ORIGIN}, 200),
        ({"sec_fetch_site": "cross-site", "sec_fetch_dest": "document"}, 200),
        ({"host": "rebound.test"}, 403),
        ({"host": "localhost.rebound.test"}, 403),
        ({"host": ""}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": LISTED_ORIGIN + "0"}, 403),
        ({"sec_fetch_site": "cross-site", "sec_fetch_dest": "image"}, 403),
    ],
)
def test_hosts_and_origins(station, headers, status):
    answer = station.http("GET", "/api/session", **headers)
    assert answer.status == status
    allowed = LISTED_ORIGIN if headers.get("origin") == LISTED_ORIGIN else None
    assert (answer.headers["access-control-allow-origin"], answer.headers["cache-control"]) == (allowed, "no-store")


def test_only_a_listed_origin_passes_a_preflight(station):
    def preflight(origin):
        return station.http("OPTIONS", "/api/people", token=None, origin=origin, access_control_request_method="POST")

    assert "authorization" in preflight(LISTED_ORIGIN).headers["access-control-allow-headers"]
    assert preflight("https://other.test").status == 403


def test_the_documented_token_commands(station):
    tokens, _ = examples("dashboard.md", "sh")
    ran = [station.command(*shlex.split(line, comments=True)[1:]) for line in tokens.splitlines()]
    assert [each.returncode for each in ran] == [0] * 5
    reception, night, link, listing, _ = (each.stdout.strip() for each in ran)
    assert link == f"{station.origin}/?token={reception}"
    assert "night-shift" in listing and night not in listing
    assert station.http("GET", "/api/session", token=reception).status == 401
    assert station.http("GET", "/api/session", token=night).json["access"] == "admin"
    assert station.command("dashboard", "link").stdout.strip() == station.link
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o77 for path in (station.state / "dashboard").rglob("*"))


def test_tokens_of_format_1_open_and_mistakes_are_named(tmp_path):
    tokens = Tokens(StateFolder(Path(__file__).with_name("version-1")))
    assert tokens.verify("sample.00000000000000000000000000000000").access == "read"
    for attempt, cause in (
        (lambda: tokens.add("sample", "admin"), "already"),
        (lambda: tokens.add("../up", "read"), "cannot name"),
        (lambda: tokens.revoke("other"), "no token named"),
        (lambda: link_of(StateFolder(tmp_path)), "no dashboard has run"),
    ):
        with pytest.raises(NasionError, match=cause):
            attempt()


def test_run_serves_tls_with_the_printed_certificate_and_keeps_it(rig):
    (rig.state / "settings.toml").write_text("[workers]\ncount = 0")
    rig.start("run", "--listen", "127.0.0.1")
    printed = rig.parts["run"].stdout.readline().split()[-1]
    assert rig.link.startswith("https://127.0.0.1:")
    until(lambda: rig.http("GET", "/api/status", origin=rig.origin).status == 200)
    shown = ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(("127.0.0.1", rig.url.port)))
    assert printed == hashlib.sha256(shown).digest().hex(":").upper()
    assert rig.stop("run") == 0

    folder, settings = rig.state / "dashboard", DashboardSettings(listen="127.0.0.1")
    assert certificate_files(settings, folder)[2] == printed
    certificate, key, renamed = certificate_files(
        DashboardSettings(listen="127.0.0.1", hosts=("scanner.test",)), folder
    )
    assert renamed != printed
    assert certificate_files(DashboardSettings(certificate=certificate, private_key=key), folder)[2] == renamed
    with pytest.raises(NasionError, match="private key"):
        certificate_files(DashboardSettings(certificate=certificate), folder)


def test_two_stations_take_a_port_each_and_keep_it(tmp_path, monkeypatch):
    one, two, settings = StateFolder(tmp_path / "one"), StateFolder(tmp_path / "two"), DashboardSettings()
    with socket.create_server(("127.0.0.1", 0)) as first:
        usual = first.getsockname()[1]
        monkeypatch.setattr(address, "USUAL_PORTS", [usual])
        with address.open_port(settings, two) as second:
            host, port = second.getsockname()
            address.DashboardAddress(host, port).keep(two)
        with pytest.raises(NasionError, match=f"port {usual}: Address already in use"):
            address.open_port(DashboardSettings(port=usual), two)
    with address.open_port(settings, two) as second, address.open_port(settings, one) as first:
        assert (first.getsockname(), second.getsockname()) == (("127.0.0.1", usual), ("127.0.0.1", port))


def test_a_service_reports_to_systemd_and_logs_no_token(rig, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, (tmp_path / "journal").open("w") as journal:
        systemd.bind("")
        systemd.settimeout(PATIENCE_S)
        stream = os.fstat(journal.fileno())
        service = {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"}
        service["NOTIFY_SOCKET"] = "@" + systemd.getsockname()[1:].decode()
        command = [*NASION, "dashboard", "--state", rig.state]
        with subprocess.Popen(command, stdout=journal, env=os.environ | service) as process:
            try:
                assert [systemd.recv(64), systemd.recv(64)] == [b"READY=1", b"WATCHDOG=1"]
                assert "numba" not in Path(f"/proc/{process.pid}/maps").read_text()
            finally:
                process.terminate()
    logged = (tmp_path / "journal").read_text()
    assert (process.returncode, "http://127.0.0.1:" in logged, rig.tokens.first().secret in logged) == (0, True, False)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('origins = ["*"]', "not an origin"),
        ('origins = ["https://wall.test/page"]', "not an origin"),
        ('listen = "8420"', "not an address"),
        ('listen = "http://0.0.0.0"', "not an address"),
        ('private_key = "key.pem"', "needs its certificate"),
        ("verdict = 3", "unknown setting"),
    ],
)
def test_bad_settings_are_refused(tmp_path, line, cause):
    (tmp_path / "settings.toml").write_text(f"[dashboard]\n{line}")
    with pytest.raises(NasionError, match=f"settings.toml.*{cause}"):
        load_settings(state=tmp_path)


def test_the_documented_settings(tmp_path):
    (tmp_path / "settings.toml").write_text(examples("dashboard.md", "toml")[0])
    assert address.host_names(load_settings(state=tmp_path).dashboard)[0] == "scanner.lab.example"


def test_small_answers_are_sent_at_once(tmp_path):
    with (
        address.open_port(DashboardSettings(), StateFolder(tmp_path)) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as connection,
    ):
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
