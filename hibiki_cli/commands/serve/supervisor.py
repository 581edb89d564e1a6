"""Starts Redis, the API and a worker for `hibiki serve`, and restarts any that dies."""

import fcntl
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hibiki_api.settings import ApiSettings
from hibiki_cli.commands.api import check_bind
from hibiki_cli.commands.serve.ballast import Ballast
from hibiki_cli.commands.serve.children import POLL_SECONDS, Children
from hibiki_cli.commands.serve.private_redis import PrivateRedis
from hibiki_cli.errors import UsageError
from hibiki_jobs.errors import StoreUnavailable
from hibiki_jobs.store.durability import durability_problems
from hibiki_jobs.store.jobs import JobStore
from hibiki_worker.settings import WorkerSettings

# Unfinished jobs carry on at the next start, so Ctrl-C need not wait long for them.
DRAIN_SECONDS = 5
STOP_MARGIN_SECONDS = 15
RESTART_SECONDS = 1
REDIS = "Redis"
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# -P keeps a folder named `api` or `worker` in the current directory from being imported.
HIBIKI = (sys.executable, "-P", "-m", "hibiki_cli")


def run_local_service(data_dir: Path, host: str, port: int, worker_flags: Sequence[str]) -> None:
    # The socket is not in the data folder, whose path may be longer than a socket's can be.
    with _locked(data_dir), tempfile.TemporaryDirectory(prefix="hibiki-") as private:
        redis_socket = Path(private) / "redis.sock"
        os.environ["HIBIKI_REDIS_URL"] = f"unix://{redis_socket}"
        os.environ["HIBIKI_STORAGE_URL"] = (data_dir / "storage").as_uri()
        os.environ.setdefault("HIBIKI_DEFAULT_WORKER", "true")
        os.environ.setdefault("HIBIKI_DRAIN_SECONDS", str(DRAIN_SECONDS))
        settings = WorkerSettings()
        check_bind(host, has_keys=not ApiSettings().keyring().empty)
        redis = PrivateRedis(data_dir / "redis", redis_socket)
        commands = {
            REDIS: redis.command(),
            "the API": [*HIBIKI, "api", f"--host={host}", f"--port={port}"],
            "the worker": [*HIBIKI, "worker", *worker_flags],
        }

        _on_stop_signals(signal.default_int_handler)
        children = Children(data_dir / "processes", os.environ)
        supervisor = Supervisor(children, commands, redis, Ballast(data_dir / "ballast"))
        try:
            with suppress(KeyboardInterrupt), closing(JobStore(settings)) as store:
                supervisor.start(store, host, port)
                address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
                print(
                    f"Ready at http://{address}, with data in {data_dir}. Ctrl-C stops it.",
                    flush=True,
                )
                supervisor.keep_running()
        finally:
            _on_stop_signals(lambda *_: None)
            children.stop(settings.drain_seconds + STOP_MARGIN_SECONDS)


@dataclass
class Supervisor:
    children: Children
    commands: dict[str, list[str]]
    redis: PrivateRedis
    ballast: Ballast

    def start(self, store: JobStore, host: str, port: int) -> None:
        """Starts each child, and returns once a job could be translated."""

        def loaded_workers() -> set[str]:
            return {worker.id for worker in store.fleet.workers() if worker.routes}

        _check_port_is_free(host, port)
        _say(self.ballast.tend())
        _say(self.redis.mend_log())
        self._start(REDIS)
        self._wait_until(store.ping)
        if problems := durability_problems(store):
            raise UsageError(problems[0])
        earlier_workers = loaded_workers()
        self._start("the API")
        self._start("the worker")
        self._wait_until(lambda: socket.create_connection((host, port), timeout=1).close())
        self._wait_until(lambda: bool(loaded_workers() - earlier_workers))

    def keep_running(self) -> None:
        """Restarts any child that exits."""
        while True:
            time.sleep(RESTART_SECONDS)
            for name, status in self.children.exited().items():
                _say(f"Restarting {name}, which exited with status {status}: {self._cause(name)}.")
                _say(self.ballast.tend())
                if self.ballast.disk_is_full:
                    _say("Waiting for room on the disk first.")
                while self.ballast.disk_is_full:
                    time.sleep(RESTART_SECONDS)
                self._start(name)
            _say(self.ballast.tend())

    def _start(self, name: str) -> None:
        self.children.start(name, self.commands[name])

    def _wait_until(self, ready: Callable[[], object]) -> None:
        while True:
            for name in self.children.exited():
                raise UsageError(f"Could not start {name}: {self._cause(name)}.")
            with suppress(OSError, StoreUnavailable):
                if ready() is not False:
                    return
            time.sleep(POLL_SECONDS)

    def _cause(self, name: str) -> str:
        if self.ballast.disk_is_full:
            return "the disk is full"
        return self.redis.last_words() if name == REDIS else "see above"


def _say(news: str | None) -> None:
    # The output may itself be a file on the full disk.
    with suppress(OSError):
        if news:
            print(news, file=sys.stderr)


def _check_port_is_free(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise UsageError(f"Cannot listen on {host}:{port}: {error.strerror}") from error


def _on_stop_signals(handler: Callable[..., object]) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, handler)


@contextmanager
def _locked(data_dir: Path) -> Iterator[None]:
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (data_dir / "lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"Another `hibiki serve` is using {data_dir}. Stop it, or give --data-dir."
            raise UsageError(message) from None
        yield
