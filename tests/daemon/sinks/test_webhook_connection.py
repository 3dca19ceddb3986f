"""When a webhook's events share a connection, and when they do not."""

import signal
from contextlib import closing

import pytest

from nasion.daemon.protocol.events import Entered
from nasion.daemon.settings.model import settings_from_table
from nasion.daemon.sinks import SinkContext, webhook
from tests.support.receivers import WebServer, certificate_for_loopback


@pytest.fixture(params=["http", "https"])
def connections_used(request, tmp_path, monkeypatch):
    """A function that sends three events to a server with the given traits, and counts the connections."""
    certificate = certificate_for_loopback(tmp_path / "web.pem") if request.param == "https" else None
    web = WebServer(certificate, keeps_connections=True).start()
    table = {"kind": "webhook", "url": web.url} | ({"ca_file": str(certificate)} if certificate else {})
    settings = settings_from_table({"sinks": {"out": table}}).sinks["out"].settings
    # A test that ran `nasion tail` in this process has made a write to a closed connection fatal.
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    # A busy machine must not pass for an idle connection or a slow server.
    monkeypatch.setattr(webhook, "_IDLE_S", 600)
    monkeypatch.setattr(webhook, "_BODY_WAIT_S", 1)

    def send(**traits):
        vars(web).update(traits)
        with closing(webhook.Webhook(settings, SinkContext("out", tmp_path))) as sink:
            for track in range(3):
                sink.send(Entered("door", track, "live", 0.0), str(track))
        assert [event["track"] for event in web.events] == [0, 1, 2]
        return len({post.sender_port for post in web.posts})

    yield send
    web.stop()


@pytest.mark.parametrize("body", [b"", b"ok"])
def test_events_in_quick_succession_share_a_connection(connections_used, body):
    assert connections_used(body=body) == 1


def test_an_idle_connection_is_not_used_again(connections_used, monkeypatch):
    monkeypatch.setattr(webhook, "_IDLE_S", 0)
    assert connections_used() == 3


@pytest.mark.parametrize("traits", [{"hangs_up": True}, {"body": b"x" * 10_000}, {"missing_bytes": 1}])
def test_a_server_that_hangs_up_or_never_ends_its_answer_gets_each_event_once(connections_used, traits):
    assert connections_used(**traits) == 3
