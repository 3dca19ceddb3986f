import os
import subprocess
import sys

from nasion.pipeline.support.compiled import cache_folder, modules_with_kernels

SOLVE = """
import sys, numpy as np
from nasion.pipeline.geometry.least_squares import updated
print(updated(np.zeros(1), np.array([[1.0, 4], [4, 16]]), np.ones(1))[0].round(6), "numba.np.arraymath" in sys.modules)
"""


def test_a_cached_kernel_gives_the_same_result_without_loading_the_compiler(tmp_path):
    def run():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.run([sys.executable, "-c", SOLVE], env=environment, capture_output=True, text=True).stdout

    assert [run(), run()] == ["2.0 True\n", "2.0 False\n"]


def test_every_kernel_loads_from_the_cache_without_the_compiler():
    program = """
import sys
from nasion.pipeline.support.compiled import modules_with_kernels
for name in modules_with_kernels("nasion.pipeline") + modules_with_kernels("nasion.drivers"):
    __import__(name)
print("numba.np.arraymath" in sys.modules)
"""
    _, again = (subprocess.check_output([sys.executable, "-c", program], text=True) for _ in range(2))
    assert again == "False\n"


def test_choosing_a_method_or_opening_a_gallery_loads_no_compiled_code():
    program = "import sys, nasion.pipeline.analysis, nasion.pipeline.gallery.gallery; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def test_a_folder_that_others_can_write_to_is_no_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder() == tmp_path / "nasion"
    (tmp_path / "nasion").chmod(0o777)
    assert cache_folder() is None


def test_the_modules_with_kernels_are_listed():
    names = modules_with_kernels("nasion.pipeline")
    assert {"nasion.pipeline.support.products", "nasion.pipeline.geometry.zbuffer"} <= set(names)
    assert "nasion.pipeline.face" not in names
