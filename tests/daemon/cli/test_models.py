"""Fetching the picture model. A local server stands in for the hub."""

import hashlib
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nasion.pipeline.models import pretrained
from tests.support.commands import nasion, nasion_in_process


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        content = self.server.content
        self.server.requests.append((self.command, self.path, self.headers["Authorization"]))
        found = content and self.path == f"/{pretrained.REPOSITORY}/resolve/main/{pretrained.FILE_NAME}"
        self.send_response(200 if found else 404)
        self.send_header("Content-Length", str(len(content) if found else 0))
        if found:
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        return found

    def do_GET(self):
        if self.do_HEAD():
            self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A hub that serves its `content` as the model, to commands that have no model yet."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content = b""
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_TOKEN", "a-token-of-the-user")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.delenv("NASION_MODELS")
        if pretrained.is_available():
            pytest.skip("this machine has the model installed for every user")
        yield server
        server.shutdown()


@pytest.fixture
def model(real_scans):
    return (real_scans / "models" / pretrained.FILE_NAME).read_bytes()


@pytest.fixture
def frames(real_scans):
    return [real_scans / "colour-near" / f"p00_{take}_depth.png" for take in (0, 1)]


def test_fetch_installs_the_model_once_for_everyone_to_read(hub, model, tmp_path, monkeypatch):
    hub.content = model
    monkeypatch.setenv("NASION_MODELS", str(tmp_path / "new" / "models"))
    (row,) = nasion("models", "fetch", "--json").rows
    (file,) = (tmp_path / "new" / "models").iterdir()
    assert (row["file"], row["downloaded"], file.read_bytes() == model) == (str(file), True, True)
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o644, 0o755)
    assert not any(token for _, _, token in hub.requests)
    hub.requests.clear()
    assert "already installed" in nasion_in_process("models", "fetch").stdout
    assert not hub.requests


def test_a_download_with_another_checksum_is_not_installed(hub):
    hub.content = b"some other file"
    assert "wrong SHA-256" in nasion("models", "fetch", status=2).stderr
    assert not [name for _, _, names in os.walk(os.environ["XDG_DATA_HOME"]) for name in names]


def test_commands_name_by_shape_until_the_hub_serves_the_model_and_then_use_the_kept_crops(hub, model, frames):
    (enrolled,) = nasion("enroll", "--json", "first", frames[0]).rows
    assert "named by shape alone" in enrolled["warnings"][0]
    assert "404" in enrolled["warnings"][0]
    assert len([request for request in hub.requests if pretrained.FILE_NAME in request[1]]) == 1
    hub.content = model
    (row,) = nasion("identify", "--json", frames[1]).rows
    identity = row["faces"][0]["identity"]
    assert (row["warnings"], identity["person"], identity["evidence"]) == ([], "first", ["shape", "picture"])


def test_nothing_is_fetched_for_scans_without_pictures_or_for_detection(hub, frames, scan_file, tmp_path):
    nasion_in_process("enroll", "sim-01", scan_file(tmp_path / "one.png", 1))
    assert nasion_in_process("identify", "--json", "--no-pictures", frames[0]).rows[0]["warnings"] == []
    assert nasion_in_process("detect", "--json", frames[0]).rows[0]["warnings"] == []
    assert not hub.requests


def test_a_damaged_model_in_the_named_folder_is_reported_and_not_replaced(
    hub, real_scans, frames, tmp_path, monkeypatch
):
    file = shutil.copyfile(real_scans / "models" / pretrained.FILE_NAME, tmp_path / pretrained.FILE_NAME)
    os.truncate(file, 1000)
    monkeypatch.setenv("NASION_MODELS", str(tmp_path))
    printed = nasion("identify", *frames).stdout
    assert printed.count(f"{file} is missing or damaged") == 1
    assert not hub.requests
