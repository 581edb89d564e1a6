"""Real servers and processes for tests and benchmarks, all on loopback.

Fixtures: `redis_server` (a new one for each test), `s3_server` (one for the session), `service_env`
(the variables for both, with a new bucket), `settings`, `store`, `storage` and `spawn`.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import boto3
import pytest
import redis
from botocore.config import Config

from hibiki_jobs.settings import Settings
from hibiki_jobs.storage import Storage, open_storage
from hibiki_jobs.store.jobs import JobStore

ROOT = Path(__file__).parent.parent
CLIPS = ROOT / "tests" / "data" / "clips"
HIBIKI = Path(sys.executable).with_name("hibiki")
QUIET_ENV = {"OPENBLAS_NUM_THREADS": "1", "AWS_EC2_METADATA_DISABLED": "true"}


def wait_for(condition: Callable, seconds: float = 90, ignoring: tuple = ()):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(*ignoring):
            if value := condition():
                return value
        time.sleep(0.03)
    raise TimeoutError(f"{condition} was still false after {seconds} s")


def free_port() -> int:
    """A port below the ephemeral range, so that it stays free while its server is down."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class Process:
    """A child that can be killed and started again. Its output goes to `log`."""

    def __init__(self, command: Sequence, log: Path, env: Mapping[str, str] | None = None):
        self.command = [str(part) for part in command]
        self.log = log
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("HIBIKI_", "AWS_"))}
        self.env = inherited | QUIET_ENV | dict(env or {})
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command,
                env=self.env,
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def send(self, number: signal.Signals) -> None:
        self.popen.send_signal(number)

    def wait(self, seconds: float = 90) -> int:
        return self.popen.wait(seconds)

    def kill(self) -> None:
        if self.running:
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    @contextmanager
    def down(self) -> Iterator[None]:
        self.kill()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.send(signal.SIGSTOP)
        try:
            yield
        finally:
            self.send(signal.SIGCONT)


class RedisServer(Process):
    def __init__(self, folder: Path, *options: str):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, decode_responses=True, retry=None)
        program = shutil.which("redis-server") or "valkey-server"
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        place = ["--bind", "127.0.0.1", "--port", self.port, "--dir", folder]
        super().__init__([program, *place, *durable, *options], folder / "redis.log")

    def start(self) -> None:
        super().start()
        wait_for(self.client.ping, ignoring=(redis.RedisError,))


GARAGE_CONFIG = """
metadata_dir = "{folder}/meta"
data_dir = "{folder}/data"
db_engine = "sqlite"
replication_factor = 1
rpc_bind_addr = "127.0.0.1:{rpc_port}"
rpc_public_addr = "127.0.0.1:{rpc_port}"
rpc_secret = "{rpc_secret}"

[s3_api]
s3_region = "us-east-1"
api_bind_addr = "127.0.0.1:{port}"
"""


class S3Server(Process):
    """Garage, or else moto, which checks no signatures and forgets everything when killed."""

    is_garage = shutil.which("garage") is not None

    def __init__(self, folder: Path):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        key, secret = f"GK{secrets.token_hex(12)}", secrets.token_hex(32)
        self.aws_env = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = boto3.Session(key, secret, region_name="us-east-1").client(
            "s3", endpoint_url=self.url, config=Config(request_checksum_calculation="when_required")
        )
        if self.is_garage:
            self._start_garage(folder, key, secret)
        else:
            moto = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", self.port]
            super().__init__(moto, folder / "s3.log")

    def _start_garage(self, folder: Path, key: str, secret: str) -> None:
        config = folder / "garage.toml"
        config.write_text(
            GARAGE_CONFIG.format(
                folder=folder,
                port=self.port,
                rpc_port=free_port(),
                rpc_secret=secrets.token_hex(32),
            )
        )
        command = ["garage", "-c", config, "server"]
        super().__init__(command, folder / "s3.log", {"RUST_LOG": "warn"})
        run = self._garage
        wait_for(lambda: run("status"), ignoring=(subprocess.CalledProcessError,))
        run("layout", "assign", "-z", "test", "-c", "10G", run("node", "id", "-q").split("@")[0])
        run("layout", "apply", "--version", "1")
        run("key", "import", "--yes", key, secret)
        run("key", "allow", "--create-bucket", key)

    def _garage(self, *words: str) -> str:
        command = [*self.command[:-1], *words]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)

    @contextmanager
    def full(self, storage_url: str) -> Iterator[None]:
        name, listing = storage_url.split("/")[2], self._garage("bucket", "list")
        bucket_id = next(line.split()[0] for line in listing.splitlines() if name in line)
        set_quota = ("bucket", "set-quotas", bucket_id, "--max-size")
        self._garage(*set_quota, "1")
        yield
        self._garage(*set_quota, "none")

    def start(self) -> None:
        super().start()
        address = ("127.0.0.1", self.port)
        wait_for(lambda: socket.create_connection(address), ignoring=(OSError,)).close()

    def new_bucket(self) -> dict[str, str]:
        """The variables that point a process at a new, empty bucket."""
        bucket = f"test-{secrets.token_hex(6)}"
        self.client.create_bucket(Bucket=bucket)
        return self.aws_env | {"HIBIKI_STORAGE_URL": f"s3://{bucket}/hibiki"}

    def keys(self, storage_url: str) -> set[str]:
        """Every key under a storage URL, as `Storage` names them."""
        bucket, prefix = storage_url.removeprefix("s3://").split("/")
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        found = (item["Key"] for page in pages for item in page.get("Contents", ()))
        return {key.removeprefix(f"{prefix}/") for key in found}


@pytest.fixture
def redis_server(tmp_path) -> Iterator[RedisServer]:
    server = RedisServer(tmp_path / "redis")
    yield server
    server.kill()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory) -> Iterator[S3Server]:
    server = S3Server(tmp_path_factory.mktemp("s3"))
    yield server
    server.kill()


@pytest.fixture
def service_env(redis_server, s3_server, monkeypatch) -> dict[str, str]:
    """Also set in this process, where boto3 looks for its own."""
    env = s3_server.new_bucket() | {"HIBIKI_REDIS_URL": redis_server.url}
    for name in [name for name in os.environ if name.startswith(("HIBIKI_", "AWS_"))]:
        monkeypatch.delenv(name)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    return env


@pytest.fixture
def settings(service_env) -> Settings:
    return Settings()


@pytest.fixture
def store(settings) -> Iterator[JobStore]:
    with closing(JobStore(settings)) as store:
        yield store


@pytest.fixture
def storage(settings) -> Storage:
    return open_storage(settings)


@pytest.fixture
def spawn(tmp_path) -> Iterator[Callable[..., Process]]:
    """`spawn(HIBIKI, "api", env=service_env)`. A failing test shows each process's output."""
    processes: list[Process] = []

    def start(*command, env: Mapping[str, str] | None = None) -> Process:
        processes.append(Process(command, tmp_path / f"process-{len(processes)}.log", env))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        print(f"--- {' '.join(process.command)}\n{process.output[-6000:]}")
