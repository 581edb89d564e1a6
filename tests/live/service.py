"""Redis, API processes and workers for live sessions, and a client that speaks to them."""

import base64
import json
import sys
from pathlib import Path

from websockets.sync.client import connect

from hibiki_api.settings import ApiSettings
from hibiki_infer.frames import to_pcm16
from tests.api.harness import KEYS, Api, bearer
from tests.cluster import WorkerProcess
from tests.servers import HIBIKI, RedisServer, wait_for

PATH = "/v1/realtime/translations"


class LiveService:
    """Keyword arguments are settings. A busy machine is not taken for a lost worker."""

    def __init__(self, folder: Path, **settings):
        self.folder, self.redis = folder, RedisServer(folder / "redis")
        self.settings = {
            "redis_url": self.redis.url,
            "storage_url": (folder / "storage").as_uri(),
            "live_timeout_seconds": 60,
            "lease_seconds": 60,
            **settings,
        }
        self.apis: list[Api] = []
        self.workers: list[WorkerProcess] = []
        self.api = self.start_api()

    def start_api(self, **settings) -> Api:
        self.apis.append(Api(ApiSettings(**KEYS | self.settings | settings)))
        return self.apis[-1]

    def start_workers(self, count=1, digits=False, **settings) -> list[WorkerProcess]:
        command = [sys.executable, "-m", "tests.live.launcher"]
        if digits:
            command = [HIBIKI, "worker", "--model", "digits"]
        settings = self.settings | {"languages": "de,es,fr,pt"} | settings
        env = {f"HIBIKI_{name.upper()}": str(value) for name, value in settings.items()}
        for _ in range(count):
            log = self.folder / f"worker-{len(self.workers)}.log"
            self.workers.append(WorkerProcess(command, log, env))
        for worker in self.workers[-count:]:
            wait_for(lambda worker=worker: self.listing(worker).get("state") == "ready")
        return self.workers[-count:]

    def listing(self, worker: WorkerProcess) -> dict:
        workers = self.api.get("/v1/workers", headers=bearer("ops")).json()["workers"]
        return next((each for each in workers if each["id"] == worker.started["worker"]), {})

    def host(self) -> WorkerProcess:
        """The worker that serves the one session there is."""
        running = [worker for worker in self.workers if worker.running]
        (found,) = wait_for(lambda: [w for w in running if self.listing(w).get("live_sessions")])
        return found

    def wait_until_idle(self) -> None:
        running = [worker for worker in self.workers if worker.running]
        wait_for(
            lambda: not any(worker.metric("hibiki_worker_live_sessions") for worker in running)
        )

    def close(self) -> None:
        for api in self.apis:
            api.close()
            api.stop()
        for process in (*self.workers, self.redis):
            process.kill()
        for worker in self.workers:
            print(f"--- {worker.log.name}\n{worker.output[-4000:]}")


class Speaker:
    """A client of the WebSocket that keeps every event. With keys, it calls as alice."""

    def __init__(self, api: Api, query="", **options):
        options = {"additional_headers": bearer("alice"), "max_size": None, "proxy": None} | options
        self.socket = connect(f"ws://127.0.0.1:{api.port}{PATH}{query}", **options).__enter__()
        self.events: list[dict] = []
        self.first = self.receive()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, kind: str, **fields) -> None:
        self.socket.send(json.dumps({"type": kind, **fields}))

    def say(self, samples, portion=9600) -> None:
        audio = to_pcm16(samples)
        for start in range(0, len(audio), portion):
            encoded = base64.b64encode(audio[start : start + portion]).decode()
            self.send("session.input_audio_buffer.append", audio=encoded)

    def receive(self) -> dict:
        self.events.append(json.loads(self.socket.recv(90)))
        return self.events[-1]

    def until(self, kind: str) -> dict:
        while (event := self.receive())["type"] != kind:
            pass
        return event

    def until_word(self, number: int) -> None:
        while number not in self.numbers:
            self.receive()

    def finish(self) -> list[int]:
        self.send("session.close")
        self.until("session.closed")
        return self.numbers

    def of(self, kind: str) -> list[dict]:
        return [event for event in self.events if event["type"] == kind]

    @property
    def text(self) -> str:
        return "".join(event["delta"] for event in self.of("session.output_transcript.delta"))

    @property
    def numbers(self) -> list[int]:
        return [int(word) for word in self.text.split()]

    @property
    def audio(self) -> bytes:
        return b"".join(base64.b64decode(e["delta"]) for e in self.of("session.output_audio.delta"))

    @property
    def warnings(self) -> list[dict]:
        return [event["warning"] for event in self.of("session.warning")]
