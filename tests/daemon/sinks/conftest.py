import pytest

from tests.support.receivers import Broker, WebServer

PASSWORD = "correct-horse-77"


@pytest.fixture
def web():
    server = WebServer().start()
    yield server
    server.stop()


@pytest.fixture
def broker(tmp_path, monkeypatch):
    """Its `table` is a sink's settings for it."""
    monkeypatch.setenv("BROKER_PASSWORD", PASSWORD)
    broker = Broker(tmp_path, PASSWORD).start()
    broker.table = {"kind": "mqtt", "url": broker.url, "ca_file": str(broker.certificate), "username": "nasion"}
    broker.table["password"] = {"env": "BROKER_PASSWORD"}
    yield broker
    broker.close()
