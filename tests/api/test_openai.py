from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

from hibiki_common.warnings import TranslationWarning
from tests.api.harness import FRENCH, SPANISH, bearer, silent_wav
from tests.api.raw import RawUpload
from tests.servers import wait_for

# OpenAI is retiring the route on its own servers.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


def translate(api, audio=FRENCH, *, key="alice", client=None, model="whisper-1", **fields):
    options = {"base_url": f"{api.url}/v1", "api_key": f"{key}-secret", **(client or {})}
    with openai.OpenAI(**options) as connected:
        return connected.audio.translations.create(file=("a.flac", audio), model=model, **fields)


@pytest.fixture
def pool():
    pool = ThreadPoolExecutor(8)
    yield pool
    pool.shutdown(wait=False)


def test_every_format(api, worker, pool):
    def answer(response_format: str):
        asking = pool.submit(translate, api, response_format=response_format, prompt="ignored")
        worker.translate("three one")
        return asking.result()

    assert answer("json").text == "three one"
    assert answer("text") == "three one\n"
    assert answer("srt") == "1\n00:00:00,000 --> 00:00:01,800\nthree one\n\n"
    assert answer("vtt") == "WEBVTT\n\n00:00:00.000 --> 00:00:01.800\nthree one\n\n"
    verbose = answer("verbose_json")
    assert (verbose.language, verbose.duration, verbose.text) == ("english", 1, "three one")
    assert [(s.id, s.start, s.end, s.text) for s in verbose.segments] == [(0, 0, 1.8, "three one")]


def test_model_and_temperature(api, worker, pool):
    for fields, expected in [
        ({"temperature": 0}, (None, True, None)),
        ({"model": "digits", "temperature": 0.4}, ("digits", False, 0.4)),
        ({"model": "gpt-4o-transcribe"}, (None, None, None)),
    ]:
        asking = pool.submit(translate, api, **fields)
        options = worker.claim().job.options
        worker.finish()
        asking.result()
        assert (options.model, options.greedy, options.temperature) == expected


def test_the_clients_own_retries_share_one_job_which_is_then_canceled(start_api):
    api = start_api(lease_seconds=4)
    with pytest.raises(openai.APITimeoutError):
        translate(api, client={"timeout": 0.5, "max_retries": 2})

    assert len(wait_for(lambda: api.jobs(status="canceled"))) == len(api.jobs()) == 1


def test_only_the_same_app_and_request_attach_and_a_waiter_keeps_the_job(
    start_api, start_worker, pool
):
    api = start_api(lease_seconds=3)
    worker = start_worker(api)
    patient = pool.submit(translate, api)
    (job,) = wait_for(api.jobs)

    impatient = [
        pool.submit(translate, api, client={"timeout": 2, "max_retries": 0}, **other)
        for other in ({}, {"audio": SPANISH}, {"temperature": 0}, {"key": "bob"})
    ]
    assert all(isinstance(each.exception(), openai.APITimeoutError) for each in impatient)
    wait_for(lambda: len(api.jobs(status="canceled")) == 2)
    wait_for(lambda: worker.store.page("bob", status="canceled").jobs)

    assert worker.claim().job.id == job["id"]
    worker.finish("three")
    assert patient.result().text == "three"
    assert len(api.jobs()) == 3


def test_a_failure_is_an_error_that_the_client_does_not_retry(api, worker, pool):
    for code, error, expected in [
        ("damaged_audio", openai.UnprocessableEntityError, "damaged_audio"),
        ("worker_crashed", openai.ConflictError, "no_result"),
    ]:
        asking = pool.submit(translate, api)
        worker.claim()
        worker.fail(code, "The cause.")
        with pytest.raises(error, match="The cause") as raised:
            asking.result(60)
        assert raised.value.code == expected
    assert len(api.jobs()) == 2

    with pytest.raises(openai.AuthenticationError):
        translate(api, key="wrong")


def test_a_restart_of_the_api_costs_no_second_job(start_api, start_worker, pool):
    first = start_api(lease_seconds=60)
    worker = start_worker(first)
    asking = pool.submit(translate, first, client={"max_retries": 8})
    worker.claim()
    first.stop()

    second = start_api(first.port, lease_seconds=60)
    deadline = worker.store.connection.redis.zrange("hibiki:awaited", 0, 0, withscores=True)
    wait_for(
        lambda: (
            worker.store.connection.redis.zrange("hibiki:awaited", 0, 0, withscores=True)
            != deadline
        )
    )
    worker.finish("three")
    assert asking.result().text == "three"
    assert len(second.jobs()) == 1


def test_models_are_listed(api, worker):
    with openai.OpenAI(base_url=f"{api.url}/v1", api_key="alice-secret") as client:
        (listed,) = client.models.list()
        assert (listed.id, listed.created, listed.owned_by) == ("digits", 0, "hibiki")
        assert client.models.retrieve("digits") == listed
        with pytest.raises(openai.NotFoundError):
            client.models.retrieve("kyutai/absent")


def test_an_error_has_the_object_that_openais_clients_read(api):
    answer = api.post("/v1/audio/translations", files={"file": FRENCH}, data={"temperature": 3})
    assert answer.json()["error"] == {
        "message": answer.json()["detail"],
        "type": "invalid_request_error",
        "code": "invalid_request",
        "param": "temperature",
    }


def test_a_retry_that_uploads_for_longer_than_a_lease_still_joins_its_job(start_api, start_worker):
    api = start_api(lease_seconds=2)
    worker = start_worker(api)

    def abandon(audio: bytes, jobs: int) -> None:
        with RawUpload(api, "/v1/audio/translations", audio) as upload:
            upload.send()
            wait_for(lambda: len(api.jobs()) == jobs)

    with RawUpload(api, "/v1/audio/translations", FRENCH) as retry:
        retry.send(1000)
        abandon(FRENCH, 1)
        # This one is abandoned later, and is too large to be what the retry repeats.
        abandon(silent_wav(5), 2)
        wait_for(lambda: api.jobs(status="canceled"))
        assert [job["status"] for job in api.jobs()] == ["canceled", "queued"]
        before = api.jobs()[1]["id"]
        retry.send()
        # The retry has joined once the API listens for the job's changes.
        wait_for(lambda: worker.store.connection.redis.pubsub_channels(f"*{before}"))
        worker.translate("three")
        assert retry.answer().json() == {"text": "three"}
    assert len(api.jobs()) == 2


@pytest.mark.parametrize("language", ["en", "auto"])
def test_callers_habits(api, worker, pool, language):
    fields = {"language": language, "stream": "false", "response_format": "verbose_json"}
    nameless = {"file": (None, silent_wav(3))}
    url = f"{api.url}/v1/audio/translations"
    warning = TranslationWarning("cut_short", "It is cut short.", 1, 2)

    asking = pool.submit(
        httpx.post, url, data=fields, files=nameless, headers=bearer("alice"), timeout=90
    )
    assert worker.claim().job.options.source_lang is None
    worker.finish(warnings=(warning,))

    assert asking.result().json()["warnings"] == [vars(warning)]


@pytest.mark.parametrize("field", [{"language": "ja"}, {"stream": "true"}])
def test_an_error_names_the_field_that_was_sent(api, field):
    with pytest.raises(openai.APIStatusError) as refusal:
        translate(api, extra_body=field)

    assert [error["field"] for error in refusal.value.response.json()["errors"]] == list(field)
