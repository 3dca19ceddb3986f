import sys

import pytest

from nasion.pipeline.errors import NasionError
from nasion.pipeline.support.open3d_loader import load_open3d


@pytest.mark.parametrize(
    ("library", "advice"),
    [
        ("libusb-1.0.so.0", "apt install libusb-1.0-0`"),
        ("libEGL.so.1", "apt install libegl1`"),
        ("libGL.so.1", "apt install libgl1`"),
        ("libother.so.2", "does not load: libother.so.2"),
    ],
)
def test_a_missing_library_is_named_with_its_package(tmp_path, monkeypatch, library, advice):
    cause = f"{library}: cannot open shared object file: No such file or directory"
    (tmp_path / "open3d.py").write_text(f"raise OSError({cause!r})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "open3d", raising=False)
    with pytest.raises(NasionError, match=advice):
        load_open3d()
