"""What the last release stored opens whole."""

import shutil
import signal

import psutil

from hibiki_cli.client import Client
from tests.engine.references import TEXTS
from tests.servers import CLIPS, HIBIKI

RESULTS = ("audio", "tokens", "codes", "transcript?format=srt", "transcript?format=json")


def fetch_all(client, job_id):
    answers = [client.request("GET", f"/v1/jobs/{job_id}/{name}") for name in RESULTS]
    return [
        each.json() if "json" in each.headers["content-type"] else each.content for each in answers
    ]


def read_job(client, job_id):
    """The job's document, less its links, which name the port."""
    return client.request("GET", f"/v1/jobs/{job_id}").json() | {"urls": None}


def holds(new, old):
    """Whether `new` is `old`, but for fields that it has gained."""
    if isinstance(old, dict):
        return all(holds(new[field], value) for field, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_its_data_folder_and_its_converted_model(released, serving, spawn, tmp_path):
    model = tmp_path / "converted"
    converting = spawn(*released.command, "convert", "digits", "-o", model, env=released.env)
    with serving(released.command, "digits", released.env) as (serve, url), Client(url) as client:
        ended = client.wait(client.submit(CLIPS / "fr.flac", metadata={"call": 7}).id)
        job, results = read_job(client, ended.id), fetch_all(client, ended.id)
        children = psutil.Process(serve.popen.pid).children()
        worker = next(child for child in children if "worker" in child.cmdline())
        worker.suspend()
        queued = client.submit(CLIPS / "es.flac", idempotency_key="the second")
        assert (ended.output.text, client.get(queued.id).status) == (TEXTS["fr"], "queued")
        serve.send(signal.SIGTERM)
        worker.kill()
    assert converting.wait(240) == 0

    with serving([HIBIKI], model) as (_, url), Client(url) as client:
        assert holds(read_job(client, ended.id), job)
        assert holds(fetch_all(client, ended.id), results)
        resumed = client.wait(queued.id, timeout=240)
        assert (resumed.model, resumed.output.text) == ("converted", TEXTS["es"])
        assert client.submit(CLIPS / "es.flac", idempotency_key="the second").id == queued.id
        assert [each.id for each in client.jobs()] == [queued.id, ended.id]
        client.delete(ended.id)
        assert [each.id for each in client.jobs()] == [queued.id]
    shutil.rmtree(model)
