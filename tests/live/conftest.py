from contextlib import ExitStack, closing

import pytest

from hibiki_infer import Translator
from tests.live.service import LiveService
from tests.live.stand_in import EchoEngine


@pytest.fixture
def echo():
    """Makes a translator and the echoing engine under it."""
    engines = []

    def make(**options):
        engines.append(EchoEngine(**options))
        return Translator(engines[-1]), engines[-1]

    yield make
    for engine in engines:
        engine.close()


@pytest.fixture(scope="package")
def shared_service(tmp_path_factory):
    service = LiveService(tmp_path_factory.mktemp("live"))
    try:
        service.start_workers()
        yield service
    finally:
        service.close()


@pytest.fixture
def live_service(shared_service):
    """An API and one echoing worker with room for two sessions, which tests must leave whole."""
    yield shared_service
    shared_service.wait_until_idle()


@pytest.fixture
def start_service(tmp_path):
    """Makes a service of the test's own, with no workers yet."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(closing(LiveService(tmp_path, **settings)))
