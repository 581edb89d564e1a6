"""An API and workers as real processes, driven over HTTP, for tests and benchmarks."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from hibiki_jobs.settings import Settings
from hibiki_jobs.store.fleet import WorkerStatus
from hibiki_jobs.store.jobs import JobStore
from tests.engine.references import TEXTS
from tests.servers import CLIPS, HIBIKI, Process, RedisServer, S3Server, free_port, wait_for

TRANSLATIONS = TEXTS
ENDED = ("succeeded", "failed", "canceled")


class App:
    """A client of the API."""

    def __init__(self, port: int):
        self.port = port
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=90, trust_env=False)

    def wait_until_up(self) -> None:
        wait_for(lambda: self.http.get("/healthz"), ignoring=(httpx.TransportError,))

    def post(self, clip="es", headers=None, **fields) -> httpx.Response:
        path = clip if isinstance(clip, Path) else CLIPS / f"{clip}.flac"
        with path.open("rb") as file:
            return self.http.post("/v1/jobs", files={"file": file}, data=fields, headers=headers)

    def submit(self, clip="es", **fields) -> str:
        response = self.post(clip, **fields)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def job(self, job_id: str) -> dict:
        return self.http.get(f"/v1/jobs/{job_id}").raise_for_status().json()

    def wait(self, job_id: str, *statuses: str, **fields) -> dict:
        """The job, once it has one of these statuses (by default, has ended) and these fields."""

        def reached():
            job = self.job(job_id)
            found = job["status"] in (statuses or ENDED) and fields.items() <= job.items()
            assert found or job["status"] not in ENDED, job
            return found and job

        return wait_for(reached, ignoring=(httpx.HTTPError,))


class WorkerProcess(Process):
    @property
    def logs(self) -> list[dict]:
        return [json.loads(line) for line in self.output.split("\n")[:-1] if line.startswith("{")]

    @property
    def started(self) -> dict:
        """Its latest line about itself: id, metrics address and so on."""

        def line():
            lines = [line for line in self.logs if line["message"] == "started"]
            assert lines or self.running, self.output
            return lines and lines[-1]

        return wait_for(line)

    def metric(self, name: str, **labels: str) -> float:
        page = httpx.get(f"http://{self.started['metrics_address']}/metrics", trust_env=False)
        samples = (s for f in text_string_to_metric_families(page.text) for s in f.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )


class Cluster(App):
    """Keyword arguments are settings: `lease_seconds=2` sets HIBIKI_LEASE_SECONDS."""

    def __init__(self, folder: Path, redis: RedisServer, s3: S3Server):
        super().__init__(free_port())
        self.folder, self.redis, self.s3 = folder, redis, s3
        self.env = s3.new_bucket() | {"HIBIKI_REDIS_URL": redis.url}
        self.storage_url = self.env["HIBIKI_STORAGE_URL"]
        self.store = JobStore(Settings(redis_url=redis.url, storage_url=self.storage_url))
        self.gate = folder / "gate"
        self.processes: list[Process] = []

    def configure(self, **settings) -> None:
        self.env |= _variables(settings)

    def start_api(self, **settings) -> Process:
        api = self._spawn(Process, [HIBIKI, "api", "--port", self.port], _variables(settings))
        self.wait_until_up()
        return api

    def start_worker(
        self, engine="scripted", *, gate: Path | None = None, env=None, prefix=(), **settings
    ):
        """`engine` is `digits`, or one of those in tests/faults/launcher.py. Does not wait."""
        command = [sys.executable, "-m", "tests.faults.launcher", engine, gate or self.gate]
        if engine == "digits":
            command = [HIBIKI, "worker", "--model", "digits"]
        elif engine == "scripted":
            settings = {"languages": "de,es,fr,pt"} | settings
        return self._spawn(WorkerProcess, [*prefix, *command], _variables(settings) | (env or {}))

    def listing(self, worker: WorkerProcess) -> WorkerStatus | None:
        worker_id = worker.started["worker"]
        return next((each for each in self.store.fleet.workers() if each.id == worker_id), None)

    def wait_for_state(self, worker: WorkerProcess, state: str = "ready") -> WorkerStatus:
        return wait_for(lambda: (found := self.listing(worker)) and found.state == state and found)

    def objects(self, containing: str = "") -> set[str]:
        keys = self.s3.keys(self.storage_url) - {"write-check"}
        return {key for key in keys if containing in key}

    def close(self) -> None:
        for process in self.processes:
            process.kill()
        self.store.close()
        self.http.close()

    def _spawn(self, kind, command, env):
        log = self.folder / f"{kind.__name__.lower()}-{len(self.processes)}.log"
        self.processes.append(kind(command, log, self.env | env))
        return self.processes[-1]


def _variables(settings: dict) -> dict[str, str]:
    return {f"HIBIKI_{name.upper()}": str(value) for name, value in settings.items()}


@pytest.fixture
def cluster(tmp_path, redis_server, s3_server) -> Iterator[Cluster]:
    cluster = Cluster(tmp_path, redis_server, s3_server)
    yield cluster
    cluster.close()
    for process in cluster.processes:
        print(f"--- {process.log.name}\n{process.output[-5000:]}")
