import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.dashboard import LISTED_ORIGIN, PATIENCE_S, Rig, chromium


@pytest.fixture(scope="package")
def station(tmp_path_factory):
    """Shared, so each test uses people of its own, and leaves every part running."""
    settings = f'[dashboard]\norigins = ["{LISTED_ORIGIN}/"]\nhosts = ["scanner.test"]\nverdict_s = 600'
    with Rig(tmp_path_factory.mktemp("station"), settings) as rig:
        yield rig.start_all()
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
    with sync_playwright() as playwright, chromium(playwright) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test on an error in a script, or a request that leaves loopback."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_S * 500)
        context.on("weberror", lambda failure: faults.append(repr(failure.error)))
        context.on("request", lambda request: "://127.0.0.1:" in request.url or faults.append(request.url))
        yield context.new_page()
    assert not faults
