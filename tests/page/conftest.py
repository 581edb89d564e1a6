"""One service for all the page's tests. Each gets a tab of its own, and no jobs."""

import re

import pytest

from tests.page.browser import chromium
from tests.page.site import Site


# No longer than a module: Playwright keeps an event loop running, which breaks `asyncio.run`.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def shared_site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    yield site
    site.close()


@pytest.fixture
def site(shared_site):
    yield shared_site
    shared_site.reset()


@pytest.fixture
def page(browser, site):
    page, errors, hosts = browser.new_page(base_url=site.api.url), [], set()
    page.set_default_timeout(60_000)
    page.on("pageerror", errors.append)
    page.on("request", lambda request: hosts.update(re.findall(r"^\w+://([^:/]+)", request.url)))
    yield page
    page.close()
    assert (errors, hosts) == ([], {"127.0.0.1"})
