from types import SimpleNamespace

import httpx
import pytest

from hibiki_api.settings import ApiSettings
from tests.api.harness import KEYS, Api, HandWorker
from tests.api.receiver import Receiver
from tests.servers import HIBIKI, Process, RedisServer, free_port, wait_for


@pytest.fixture
def storage_kind() -> str:
    """Parametrize this to run a test on a folder as well."""
    return "s3"


@pytest.fixture
def start_api(service_env, storage_kind, tmp_path):
    """Every API that a test starts has the same Redis and storage, and calls no public address."""
    defaults = {"webhook_allow_public": False, "download_allow_public": False, **KEYS}
    if storage_kind == "folder":
        defaults["storage_url"] = (tmp_path / "storage").as_uri()
    started: list[Api] = []

    def start(port: int | None = None, **settings) -> Api:
        started.append(Api(ApiSettings(**defaults | settings), port))
        return started[-1]

    yield start
    for api in started:
        api.close()
        api.stop()


@pytest.fixture
def api(start_api) -> Api:
    return start_api()


@pytest.fixture
def start_worker():
    started: list[HandWorker] = []

    def start(api: Api, **info) -> HandWorker:
        started.append(HandWorker(api.settings, **info))
        return started[-1]

    yield start
    for worker in started:
        worker.store.close()


@pytest.fixture
def worker(api, start_worker) -> HandWorker:
    return start_worker(api)


@pytest.fixture
def stored_keys(service_env, s3_server):
    return lambda: s3_server.keys(service_env["HIBIKI_STORAGE_URL"])


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="package")
def service(s3_server, tmp_path_factory):
    """`hibiki api` and `hibiki worker` on the digits model, as they are deployed."""
    folder, port = tmp_path_factory.mktemp("service"), free_port()
    url = f"http://127.0.0.1:{port}"
    redis = RedisServer(folder / "redis")
    env = s3_server.new_bucket() | {
        "HIBIKI_REDIS_URL": redis.url,
        "HIBIKI_API_KEYS": KEYS["api_keys"],
        "HIBIKI_OPERATOR_KEYS": KEYS["operator_keys"],
        "HIBIKI_WEBHOOK_ALLOW_PUBLIC": "false",
        "HIBIKI_WEBHOOK_ALLOWED_HOSTS": "127.0.0.1",
        "HIBIKI_DOWNLOAD_ALLOW_PUBLIC": "false",
        "HIBIKI_DOWNLOAD_ALLOWED_HOSTS": "127.0.0.1",
        "HIBIKI_GREEDY": "1",
        "HIBIKI_LOG_LEVEL": "debug",
    }
    api = Process([HIBIKI, "api", "--port", port], folder / "api.log", env)
    command = [HIBIKI, "worker", "--model", "digits", "--metrics-port", free_port()]
    worker = Process(command, folder / "worker.log", env)

    def models() -> list:
        assert api.running and worker.running, api.output + worker.output
        headers = {"Authorization": "Bearer alice-secret"}
        return httpx.get(f"{url}/v1/models", headers=headers).json()["data"]

    try:
        wait_for(models, 240, ignoring=(httpx.TransportError,))
        yield SimpleNamespace(url=url, api=api)
    finally:
        for process in (worker, api, redis):
            process.kill()
