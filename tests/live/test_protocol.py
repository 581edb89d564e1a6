"""The WebSocket and its guards, on a real worker with the echoing engine."""

import base64
import json
import socket
import threading
import time

import numpy as np
import pytest
from openai import OpenAI
from openai.types import realtime
from pydantic import TypeAdapter
from websockets import ConnectionClosedError, ConnectionClosedOK, InvalidStatus
from websockets.sync.client import connect

from hibiki_infer.frames import SAMPLE_RATE, to_pcm16
from tests.api.harness import assert_problem, bearer
from tests.library.stand_in import say, silence
from tests.live.service import PATH, Speaker
from tests.live.stand_in import CURSE, FAILS
from tests.live.test_session import audio_of, interpret, talk
from tests.servers import wait_for

APPEND = "session.input_audio_buffer.append"


def refusal(api, query="", **options):
    with pytest.raises(InvalidStatus) as refused:
        Speaker(api, query, **options)
    response = refused.value.response
    return response.status_code, json.loads(response.body)["code"]


def as_browser(secret):
    offered = ["realtime", f"openai-insecure-api-key.{secret}"]
    return {"additional_headers": {}, "subprotocols": offered}


def test_every_event_is_one_that_openai_defines(live_service):
    with Speaker(live_service.api, "?model=gpt-realtime-translate") as speaker:
        wishes = {"input": {"transcription": {"model": "x"}}, "output": {"language": "en-GB"}}
        speaker.send("session.update", session={"audio": wishes})
        speaker.send("nonsense")
        speaker.say(say([3, 1, 4]))
        speaker.finish()
        with pytest.raises(ConnectionClosedOK):
            speaker.receive()

    assert speaker.text == "3 1 4"
    assert speaker.first["session"]["model"] == "script"
    assert speaker.of("session.updated")[0]["session"] == speaker.first["session"]
    assert len({event["event_id"] for event in speaker.events}) == len(speaker.events)
    assert len({event["type"] for event in speaker.events}) == 6
    for event in speaker.events:
        TypeAdapter(realtime.RealtimeTranslationServerEvent).validate_python(event)


@pytest.mark.parametrize("portion", [777, 9600, 10**7])
def test_the_english_is_the_librarys_however_the_speech_is_chunked(live_service, echo, portion):
    samples, words = talk(3, 25, (1, 2, 4, 12, 60))
    with Speaker(live_service.api) as speaker:
        speaker.say(samples, portion)

        assert speaker.finish() == [number for number, _ in words]
    assert speaker.audio == to_pcm16(audio_of(interpret(echo()[0].live(), samples)))
    deltas = speaker.of("session.output_audio.delta")
    last_ms = len(base64.b64decode(deltas[-1]["delta"])) // 48
    assert deltas[-1]["elapsed_ms"] + last_ms == len(speaker.audio) // 48


def test_openais_client_needs_only_the_base_url_also_with_a_client_secret(live_service):
    client = OpenAI(base_url=f"{live_service.api.url}/v1", api_key="alice-secret")
    secret = client.realtime.translations.client_secrets.create(session={"model": "anything"})

    for each in (client, client.with_options(api_key=secret.value)):
        with each.realtime.translations.connect(model="gpt-realtime-translate") as connection:
            audio = base64.b64encode(to_pcm16(say([2, 7]))).decode()
            connection.session.input_audio_buffer.append(audio=audio)
            connection.session.close()
            events = list(connection)

        assert "".join(e.delta for e in events if "transcript" in e.type) == "2 7"
        assert (events[0].type, events[-1].type) == ("session.created", "session.closed")


@pytest.mark.parametrize(
    ("event", "code", "param"),
    [
        ("not json", "invalid_event", None),
        (b"\x00\xff", "invalid_event", None),
        ("[]", "invalid_event", None),
        ({"type": "response.create"}, "invalid_event", None),
        ({"type": APPEND}, "invalid_event", "audio"),
        ({"type": APPEND, "audio": "d2F2?"}, "invalid_event", "audio"),
        ({"type": APPEND, "audio": 5}, "invalid_event", "audio"),
        (
            {"type": "session.update", "session": {"audio": {"output": {"language": "es"}}}},
            "unsupported_language",
            "session.audio.output.language",
        ),
    ],
)
def test_a_bad_event_gets_an_error_and_the_session_goes_on(live_service, event, code, param):
    event_id = "mine" if isinstance(event, dict) else None
    with Speaker(live_service.api) as speaker:
        speaker.socket.send(json.dumps(event | {"event_id": event_id}) if event_id else event)
        error = speaker.until("error")["error"]
        speaker.say(say([5]))

        assert speaker.finish() == [5]
    assert (error["code"], error["param"], error["event_id"]) == (code, param, event_id)
    assert ("English only" in error["message"]) == (code == "unsupported_language")


def test_a_loop_is_reported(live_service):
    with Speaker(live_service.api) as speaker:
        speaker.say(say([CURSE]))
        speaker.finish()

    assert [warning["code"] for warning in speaker.warnings] == ["loop"]


def test_a_session_that_fails_on_every_worker_is_given_up_alone(live_service):
    with (
        Speaker(live_service.api) as other,
        Speaker(live_service.api, f"?temperature={FAILS}") as failing,
    ):
        failing.say(say([1]), portion=10**6)
        assert failing.until("error")["error"]["code"] == "internal_error"

        other.say(say([2]))
        assert other.finish() == [2]


def test_a_session_needs_a_key_and_a_sound_query(live_service):
    api = live_service.api

    assert refusal(api, additional_headers={}) == (401, "unauthorized")
    assert refusal(api, additional_headers=bearer("nobody")) == (401, "unauthorized")
    assert refusal(api, **as_browser("nobody-secret")) == (401, "unauthorized")
    assert refusal(api, "?temperature=9") == (422, "invalid_request")
    assert refusal(api, "?source_lang=ja") == (422, "unsupported_language")


def test_a_client_secret_opens_sessions_and_nothing_else(live_service, monkeypatch):
    api, asked = live_service.api, {"session": {"model": "script"}}
    secret = api.post(f"{PATH}/client_secrets", json=asked).raise_for_status().json()
    value = secret["value"]

    with Speaker(api, origin="https://app.example", **as_browser(value)) as speaker:
        assert (speaker.socket.subprotocol, speaker.first["type"]) == (
            "realtime",
            "session.created",
        )
    assert secret["expires_at"] == pytest.approx(time.time() + 600, abs=90)
    as_key = {"Authorization": f"Bearer {value}"}
    assert_problem(api.get("/v1/jobs", headers=as_key), 401, "unauthorized")
    assert_problem(
        api.post(f"{PATH}/client_secrets", json=asked, headers=as_key), 401, "unauthorized"
    )
    for changed in (value.replace("alice", "bob"), value.replace("ek_", "ek_00")):
        assert refusal(api, **as_browser(changed)) == (401, "unauthorized")
    monkeypatch.setattr("hibiki_api.auth.signing.time.time", lambda: secret["expires_at"] + 1)
    assert refusal(api, **as_browser(value)) == (401, "unauthorized")


def test_a_client_secret_is_for_english(live_service):
    session = {"model": "script", "audio": {"output": {"language": "fr"}}}

    response = live_service.api.post(f"{PATH}/client_secrets", json={"session": session})

    assert "English only" in assert_problem(response, 422, "invalid_request")["detail"]


def test_with_no_keys_only_this_machines_own_pages_may_connect(live_service):
    api = live_service.start_api(api_keys="", operator_keys="")

    assert refusal(api, origin="https://other.example") == (403, "foreign_origin")
    with (
        socket.create_connection(("127.0.0.1", api.port)) as own,
        pytest.raises(InvalidStatus) as refused,
    ):
        connect(f"ws://other.example:{api.port}{PATH}", sock=own).__enter__()
    assert json.loads(refused.value.response.body)["code"] == "foreign_host"
    with Speaker(api, origin=api.url, additional_headers={}) as speaker:
        assert speaker.first["type"] == "session.created"


def test_a_full_fleet_says_so_and_a_client_that_leaves_makes_room(live_service):
    api, (worker,) = live_service.api, live_service.workers
    with Speaker(api), Speaker(live_service.start_api()) as leaving, Speaker(api) as third:
        with pytest.raises(ConnectionClosedError) as closed:
            third.receive()
        assert (third.first["error"]["code"], closed.value.rcvd.code) == ("no_capacity", 1013)
        wait_for(lambda: live_service.listing(worker)["live_sessions"] == 2)
        assert live_service.listing(worker)["max_live_sessions"] == 2

        leaving.socket.close()
        wait_for(lambda: live_service.listing(worker)["live_sessions"] == 1)
        with Speaker(api) as fourth:
            assert fourth.first["type"] == "session.created"


def test_operators_see_the_delay_and_apps_their_usage(live_service):
    api, (worker,) = live_service.api, live_service.workers
    delays_before = worker.metric("hibiki_live_delay_seconds_count")
    with Speaker(api, additional_headers=bearer("bob")) as speaker:
        speaker.say(silence(10), portion=3840)
        wait_for(lambda: worker.metric("hibiki_live_delay_seconds_count") == delays_before + 10)
        assert worker.metric("hibiki_worker_live_sessions") == 1
        with Speaker(api):
            wait_for(lambda: live_service.listing(worker)["live_delay"] is not None)
        speaker.finish()

    def usage():
        days = api.get("/v1/usage", headers=bearer("bob")).json()["data"]
        return [sum(day[name] for day in days) for name in ("live_sessions", "live_seconds")]

    wait_for(lambda: usage() == pytest.approx([1, 0.8]))


@pytest.mark.parametrize(
    ("setting", "code"),
    [("live_idle_seconds", "session_idle"), ("live_max_seconds", "session_expired")],
)
def test_an_idle_or_expired_session_is_closed(live_service, setting, code):
    with Speaker(live_service.start_api(**{setting: 0.3})) as speaker:
        speaker.until("session.closed")

    assert [event["error"]["code"] for event in speaker.of("error")] == [code]


def test_speech_that_comes_too_fast_waits_in_the_client(live_service):
    api, (worker,) = live_service.start_api(live_buffer_seconds=2), live_service.workers
    samples, words = talk(4, 20, (2, 4))
    # More than the kernel's buffers hold.
    samples = np.concatenate([samples, silence(5000), say([9])])
    with Speaker(api, max_queue=None) as speaker:
        sender = threading.Thread(target=speaker.say, args=(samples,))
        with worker.frozen():
            sender.start()
            sender.join(1.5)
            assert sender.is_alive()
            clients = live_service.redis.client.client_list("pubsub")
            assert sum(int(each["omem"]) for each in clients) < 10 * SAMPLE_RATE * 2
        sender.join()

        assert speaker.finish() == [*(number for number, _ in words), 9]


def test_no_sound_or_word_is_written_anywhere(live_service, caplog):
    caplog.set_level("DEBUG", "hibiki_api")
    marker = np.frombuffer(b"Secret!!" * 480, "<i2") / np.float32(32767)
    with Speaker(live_service.api) as speaker:
        speaker.say(np.concatenate([marker, silence(3), say([31, 32, 33])]))
        assert speaker.finish() == [31, 32, 33]

    files = [path for path in live_service.folder.rglob("*") if path.is_file()]
    assert any("appendonly" in path.name for path in files)
    written = b"".join(path.read_bytes() for path in files) + caplog.text.encode()
    for trace in (b"Secret!!", b'"32"', b"piece_start"):
        assert trace not in written
