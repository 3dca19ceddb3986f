import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.rig import until
from tests.support.dashboard import LISTED_ORIGIN, PATIENCE_S, Rig, chromium


@pytest.fixture(scope="package")
def station(tmp_path_factory):
    """Shared, so each test uses people of its own, and leaves every part running."""
    settings = f'[dashboard]\norigins = ["{LISTED_ORIGIN}/"]\nhosts = ["scanner.test"]\nverdict_s = 600'
    with Rig(tmp_path_factory.mktemp("station"), settings) as rig:
        yield rig.start_all()
        assert "Traceback" not in rig.log.read_text()


LAB_SETTINGS = """
dashboard.verdict_s = 600
shots = [{{ name = "front" }}, {{ name = "left 45°", yaw = 45 }}, {{ name = "smile" }}]
sources.vivid = {{ driver = "watch", folder = "{folder}", settle_s = 0.1, stall_s = 6 }}
"""


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    """A shared station with a shot list, and a source `vivid` that watches the folder `lab.scans`."""
    folder = tmp_path_factory.mktemp("lab")
    (folder / "scans").mkdir()
    with Rig(folder, LAB_SETTINGS.format(folder=folder / "scans")) as rig:
        rig.scans = folder / "scans"
        rig.start("acquire").start_all()
        until(lambda: rig.http("GET", "/healthz").status == 200)
        yield rig
        assert "Traceback" not in rig.log.read_text()


@pytest.fixture
def rig(tmp_path):
    """Nothing is started."""
    with Rig(tmp_path) as rig:
        yield rig


# Playwright's loop counts as running for as long as it is open, which would break other modules' `asyncio.run`.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_S * 500)
    with sync_playwright() as playwright, chromium(playwright.chromium) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A tab in another time zone than the station's. A script's error, or a request off loopback, fails the test."""
    faults = []
    with browser.new_context(timezone_id="Asia/Calcutta") as context:
        context.set_default_timeout(PATIENCE_S * 500)
        context.on("weberror", lambda failure: faults.append(repr(failure.error)))
        context.on("request", lambda request: "://127.0.0.1:" in request.url or faults.append(request.url))
        yield context.new_page()
    assert not faults
