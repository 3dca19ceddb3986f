import os
import shutil
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageGrab

from benchmarks.rig import NASION, laser_scan, until
from nasion.daemon.cli.commands.view import view
from nasion.drivers import write_scan
from nasion.pipeline.errors import NasionError
from nasion.pipeline.rendering.shading import GREEN
from tests.support.dashboard import printing
from tests.support.docs import examples


def green_pixels(picture):
    red, green, _ = np.moveaxis(np.asarray(picture.convert("RGB"), int), -1, 0)
    return np.argwhere(green - red > (GREEN[1] - GREEN[0]) / 2)


def test_the_documented_command_draws_the_face_where_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scan(tmp_path / "scan.wrl", laser_scan(401))
    ran = CliRunner().invoke(view, examples("dashboard.md", "sh")[-1].split()[2:], catch_exceptions=False)
    assert ran.output.startswith("scan.wrl: 1 face")
    with Image.open("scan.png") as picture:
        assert green_pixels(picture).mean(axis=0) / picture.size[::-1] == pytest.approx([0.5, 0.5], abs=0.1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [([], "no screen"), (["--out", "a.gif"], "png or .jpg"), (["--out", "scan.png"], "replace the scan")],
)
def test_refusals_leave_the_scan_alone(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    for name in "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "scan.png").write_bytes(b"depth")
    with pytest.raises(NasionError, match=cause):
        CliRunner().invoke(view, ["scan.png", *options], catch_exceptions=False)
    assert (tmp_path / "scan.png").read_bytes() == b"depth"


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb for a screen")
def test_the_window_shows_the_landmarks(tmp_path):
    write_scan(tmp_path / "scan.png", laser_scan(401))
    with printing("Xvfb", "-displayfd", "1", "-screen", "0", "1200x900x24", "-nolisten", "tcp", "-noreset") as screen:
        display = f":{screen.stdout.readline().strip()}"
        environment = {name: value for name, value in os.environ.items() if name != "WAYLAND_DISPLAY"}
        command = [*NASION, "view", tmp_path / "scan.png"]
        with printing(*command, env=environment | {"DISPLAY": display}, stderr=subprocess.STDOUT) as viewer:

            def is_drawn():
                assert viewer.poll() is None, viewer.stdout.read()
                return len(green_pixels(ImageGrab.grab(xdisplay=display))) > 100

            until(is_drawn, every_s=0.3)
        screen.terminate()
        screen.wait()
