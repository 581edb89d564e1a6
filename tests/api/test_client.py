import asyncio
import io
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hibiki_cli.client import ApiError, AsyncClient, Client, Job, Reset, Words
from tests.api.harness import FRENCH, INPUTS, bearer
from tests.jobs.helpers import submit
from tests.servers import CLIPS, HIBIKI, free_port, wait_for

CLIP = CLIPS / "fr.flac"


@pytest.fixture
def client(api):
    with Client(api.url, "alice-secret") as client:
        yield client


def test_a_jobs_whole_life(client, worker, tmp_path):
    sent = []
    job = client.submit(CLIP, greedy=False, seed=0, metadata={"a": [1]}, on_sent=sent.append)
    assert (job.input.greedy, job.input.seed, job.metadata) == (False, 0, {"a": [1]})
    assert sent[-1] == len(FRENCH)
    with pytest.raises(TimeoutError):
        client.wait(job.id, timeout=0)
    with pytest.raises(ApiError) as refusal:
        client.download(job.id, tmp_path / "out.wav")
    assert (refusal.value.status, refusal.value.code) == (409, "not_ready")
    assert not (tmp_path / "out.wav").exists()

    worker.translate("three one", b"RIFF")
    assert client.wait(job.id).output.text == client.tokens(job.id).text == "three one"
    assert client.transcript(job.id, "vtt").startswith("WEBVTT")
    client.download(job.id, tmp_path / "out.wav")
    assert (tmp_path / "out.wav").read_bytes() == b"RIFF"
    assert [model.id for model in client.models()] == ["digits"]

    canceled = client.cancel(client.submit(CLIP).id)
    assert list(client.jobs("canceled")) == [canceled]
    client.delete(job.id)
    assert list(client.jobs()) == [canceled]


def test_the_async_client_does_the_same_without_blocking_its_loop(api, worker, tmp_path):
    async def life():
        async with AsyncClient(api.url, "alice-secret") as client:
            job = await client.submit(FRENCH)
            events = client.events(job.id)
            assert (await anext(events)).status == "queued"
            ended, _ = await asyncio.gather(
                client.wait(job.id), asyncio.to_thread(worker.translate, "three one", b"RIFF")
            )
            assert [event async for event in events][-1].output == ended.output
            assert [each.id async for each in client.jobs()] == [job.id]
            await client.download(job.id, tmp_path / "out.wav")
            with Client(api.url, "alice-secret") as blocking:
                assert blocking.transcript(job.id) == await client.transcript(job.id)
            with pytest.raises(ApiError) as refusal:
                await client.get("job_missing")
            assert refusal.value.code == "not_found"

    asyncio.run(life())
    assert (tmp_path / "out.wav").read_bytes() == b"RIFF"
    public = [{name for name in dir(kind) if name[0] != "_"} for kind in (Client, AsyncClient)]
    assert public[0] == public[1]


def pipe_of(data):
    reading, writing = os.pipe()

    def write():
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(data)

    threading.Thread(target=write).start()
    return os.fdopen(reading, "rb")


def test_a_recording_may_be_bytes_or_an_open_file(client):
    just_written = io.BytesIO()
    just_written.write(FRENCH)
    with CLIP.open("rb") as file, pipe_of(FRENCH) as pipe:
        jobs = [client.submit(each) for each in (file, FRENCH, just_written, pipe)]
        assert not (file.closed or just_written.closed or pipe.closed)
    jobs.append(client.submit(bytearray(FRENCH), filename="appel reçu.flac"))

    assert {job.input.size for job in jobs} == {len(FRENCH)}
    names = ["fr.flac", "recording", "recording", "recording", "appel reçu.flac"]
    assert [job.input.filename for job in jobs] == names
    with CLIP.open() as text, pytest.raises(TypeError, match="'rb'"):
        client.submit(text)


def test_a_retry_sends_all_of_a_pipe_again(client):
    broken_off = []

    def break_off_once(sent):
        if not broken_off:
            broken_off.append(sent)
            raise ApiError("unreachable", "The network dropped.", retry_after=0)

    with pipe_of(FRENCH) as pipe:
        assert client.submit(pipe, on_sent=break_off_once).input.size == len(FRENCH)
    assert broken_off and len(list(client.jobs())) == 1


def test_listing_goes_through_every_page(client, worker):
    ids = [submit(worker.store, "alice").id for _ in range(51)]
    assert [job.id for job in client.jobs()] == ids[::-1]


def test_errors_carry_their_code(client):
    with pytest.raises(ApiError, match="not audio") as refusal:
        client.submit(INPUTS / "error-page.mp3")
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (copy.code, copy.status, str(copy)) == (
        "not_audio",
        refusal.value.status,
        str(refusal.value),
    )
    with (
        Client(f"http://127.0.0.1:{free_port()}", retry_seconds=0) as nobody,
        pytest.raises(ApiError, match="Cannot reach"),
    ):
        nobody.models()


def test_the_client_rides_out_a_restart(api, client, worker, start_api):
    job = client.submit(CLIP, metadata={"line separator": "\u2028"})
    worker.claim()
    worker.say("three")
    events = client.events(job.id)
    assert [type(next(events)), type(next(events))] == [Job, Words]

    api.stop()
    with ThreadPoolExecutor() as pool:
        submitting, following = pool.submit(client.submit, CLIP), pool.submit(list, events)
        worker.finish("three one")
        restarted = start_api(api.port)

    reset, words, ended = following.result()
    assert (reset, len(words.words), ended.status) == (Reset(), 2, "succeeded")
    assert submitting.result().input.size == len(FRENCH)
    assert len(restarted.jobs()) == 2


def test_submit_with_no_wait_prints_ids_and_ctrl_c_cancels(api, spawn, tmp_path):
    env = {"HIBIKI_URL": api.url, "HIBIKI_API_KEY": "alice-secret"}
    leaving = spawn(HIBIKI, "submit", CLIP, "--no-wait", env=env)
    keyless = spawn(HIBIKI, "submit", CLIP, "--url", api.url)
    assert (leaving.wait(), keyless.wait()) == (0, 1)
    assert "HIBIKI_API_KEY" in keyless.output and "Traceback" not in keyless.output

    waiting = spawn(HIBIKI, "submit", CLIP, "--fresh", "-o", tmp_path / "out.wav", env=env)
    wait_for(lambda: "/events" in api.get("/metrics", headers=bearer("ops")).text)
    waiting.send(signal.SIGINT)

    assert waiting.wait() != 0 and "Traceback" not in waiting.output
    assert [job["id"] for job in api.jobs(status="queued")] == leaving.output.splitlines()[-1:]
    assert len(api.jobs(status="canceled")) == 1
