import pytest

# First, because it has to prepare the process before anything imports MLX.
from hibiki_infer.engine.engine import Engine

pytest_plugins = ["tests.servers", "tests.failover", "tests.released"]


@pytest.fixture(scope="session")
def engine():
    engine = Engine.load("digits")
    yield engine
    engine.close()
