import pytest

from tests.api.conftest import api, receiver, start_api, start_worker, worker  # noqa: F401
from tests.cluster import cluster  # noqa: F401


@pytest.fixture
def storage_kind() -> str:
    return "folder"
