"""The API on a real socket, and a worker that a test drives by hand through the real store."""

import io
import json
import threading
import wave
from collections.abc import Iterator

import httpx

from hibiki_api.server import Server
from hibiki_api.settings import ApiSettings
from hibiki_common.tokens import TokensDocument
from hibiki_common.words import Word
from hibiki_jobs.record import (
    MAX_INLINE_TEXT,
    CodesFile,
    ErrorRecord,
    FileRecord,
    JobOutcome,
    WordChange,
)
from hibiki_jobs.storage import open_storage
from hibiki_jobs.store.fleet import Claim, ProgressReport
from hibiki_jobs.store.jobs import JobStore
from tests.jobs.helpers import register, success
from tests.servers import CLIPS, ROOT, free_port, wait_for

INPUTS = ROOT / "tests" / "data" / "inputs"
FRENCH = (CLIPS / "fr.flac").read_bytes()
SPANISH = (CLIPS / "es.flac").read_bytes()
KEYS = {
    "api_keys": "alice:alice-old-secret,alice:alice-secret,bob:bob-secret,bare-secret",
    "operator_keys": "ops:ops-secret",
}


def bearer(name: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {name}-secret"}


def assert_problem(response: httpx.Response, status: int, code: str) -> dict:
    problem = response.json()
    assert (response.status_code, problem.get("code")) == (status, code), problem
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["status"] == status and problem["title"] and problem["detail"]
    return problem


def timed(text: str) -> list[Word]:
    return [Word(text=word, start=at, end=at + 0.5) for at, word in enumerate(text.split())]


def silent_wav(seconds: float) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, 24_000, 0, "NONE", ""))
        wav.writeframes(bytes(int(seconds * 24_000) * 2))
    return file.getvalue()


def read_events(response: httpx.Response) -> Iterator[tuple[str, dict]]:
    for line in response.iter_lines():
        field, _, value = line.partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)


class Api(httpx.Client):
    """A client with its own server. With keys, it calls as alice."""

    def __init__(self, settings: ApiSettings, port: int | None = None):
        self.settings, self.port = settings, port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._server = Server(settings, "127.0.0.1", self.port)
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()
        wait_for(lambda: self._server.started)
        headers = {} if settings.keyring().empty else bearer("alice")
        super().__init__(base_url=self.url, headers=headers, timeout=90)

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join(60)
        assert not self._thread.is_alive()

    def post_job(self, audio=FRENCH, name="fr.flac", headers=None, **fields) -> httpx.Response:
        return self.post("/v1/jobs", files={"file": (name, audio)}, data=fields, headers=headers)

    def submit(self, *args, **fields) -> dict:
        response = self.post_job(*args, **fields)
        assert response.status_code == 202, response.text
        return response.json()

    def job(self, job: dict) -> dict:
        return self.get(f"/v1/jobs/{job['id']}").raise_for_status().json()

    def jobs(self, **query) -> list[dict]:
        return self.get("/v1/jobs", params=query).raise_for_status().json()["data"]


class HandWorker:
    """Holds one job at a time, and does each step when it is told to."""

    def __init__(self, settings: ApiSettings, **info):
        # Nothing renews this worker's lease while a test is busy elsewhere.
        self.store = JobStore(settings.model_copy(update={"lease_seconds": 600}))
        self.storage = open_storage(settings)
        self.info = register(self.store, **info)

    def claim(self) -> Claim:
        self.held = wait_for(lambda: self.store.fleet.claim(self.info.id))
        return self.held

    def say(self, text: str, *, kept: int = 0, progress: float = 0) -> None:
        """The words so far are now `text`, of which the first `kept` were already reported."""
        change = WordChange(kept=kept, words=timed(text)[kept:])
        self.store.fleet.renew(self.info, [ProgressReport(self.held, progress, [change])])

    def finish(
        self,
        text: str = "three one four",
        audio: bytes | None = None,
        warnings=(),
        words=None,
        files=None,
    ) -> None:
        """`files` has the content of each further output, by format."""
        output = success(self.store, self.held).output
        made = [
            FileRecord(format=name, key=f"results/{self.held.token}.{name}", bytes=len(content))
            for name, content in (files or {}).items()
        ]
        self.store.ledger.reserve([file.key for file in made])
        output = output.model_copy(update={"files": tuple(made)})
        tokens = TokensDocument(
            frame_rate=12.5, text=text, text_tokens=[3, 7], words=words or timed(text)
        )
        contents = (
            audio or silent_wav(1),
            tokens.to_json(),
            CodesFile(frame_rate=12.5, codes=[[1, 2], [3, 4]]).model_dump_json().encode(),
            *(files or {}).values(),
        )
        for key, content in zip(output.keys, contents, strict=True):
            self.storage.put(key, io.BytesIO(content))
        output = output.model_copy(update={"text": text if len(text) <= MAX_INLINE_TEXT else None})
        assert self.store.fleet.finish(self.held, JobOutcome(output=output, warnings=warnings))

    def fail(self, code: str, message: str = "It went wrong.") -> None:
        error = ErrorRecord(code=code, message=message)
        assert self.store.fleet.finish(self.held, JobOutcome(error=error))

    def translate(self, *args, **kwargs) -> None:
        self.claim()
        self.finish(*args, **kwargs)
