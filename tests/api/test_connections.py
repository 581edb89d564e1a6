"""Clients that send too much, too slowly or nothing at all."""

import time
from contextlib import ExitStack

import pytest

from hibiki_api.http.spool import Spool
from hibiki_jobs.storage.reserve import DiskReserve
from tests.api.harness import FRENCH, assert_problem, bearer, silent_wav
from tests.api.raw import RawConnection, RawUpload
from tests.servers import wait_for

HEAD = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
MB = 1 << 20


def test_huge_headers_get_431_even_while_they_are_still_being_sent(api):
    for rest in (
        b"X: " + b"a" * 70_000 + b"\r\n\r\n",
        b"X: " + b"a" * (32 * MB),
        b"X: a\r\n" * MB,
    ):
        with RawConnection(api) as connection:
            connection.sendall(HEAD + rest)
            assert_problem(connection.answer(), 431, "headers_too_large")
    assert_problem(api.get("/healthz?" + "a" * 65_500), 431, "headers_too_large")
    # The limit is each request's, and not the connection's.
    assert all(api.get("/healthz", headers={"X": "a" * 60_000}).is_success for _ in range(3))


def test_a_body_cannot_end_in_huge_trailers_and_nonsense_gets_a_problem(api):
    chunked = b"POST /v1/uploads HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer bob-secret\r\n"
    chunked += b"Content-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: "
    with RawConnection(api) as connection, pytest.raises(ConnectionError):
        connection.sendall(chunked + b"a" * (64 * MB))
    with RawConnection(api) as connection:
        connection.sendall(b"\x16\x03\x01 is how TLS begins")
        assert_problem(connection.answer(), 400, "malformed_request")


def test_idle_connections_and_stalled_uploads_are_dropped_but_not_a_long_wait(start_api):
    api = start_api(idle_seconds=1)
    job = api.submit()
    with ExitStack() as stack:
        silent, halfway, waiting = (stack.enter_context(RawConnection(api)) for _ in range(3))
        halfway.sendall(HEAD)
        waiting.sendall(
            f"GET /v1/jobs/{job['id']} HTTP/1.1\r\nHost: a\r\nPrefer: wait=2\r\n"
            "Authorization: Bearer alice-secret\r\n\r\n".encode()
        )
        stalled = stack.enter_context(RawUpload(api, "/v1/jobs", FRENCH))
        stalled.send(1000)
        refused = stack.enter_context(RawUpload(api, "/v1/jobs", FRENCH, app="nobody"))
        assert refused.answer().status_code == 401
        refused.send(1000)

        assert_problem(stalled.answer(), 408, "request_timeout")
        for connection in (silent, halfway, stalled, refused):
            connection.wait_until_dropped()
        assert waiting.answer().json()["status"] == "queued"


def test_an_early_refusal_reaches_a_client_that_asked_to_close(api):
    with RawConnection(api) as connection:
        head = b"POST /v1/jobs HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: %d"
        connection.sendall(head % (32 * MB) + b"\r\n\r\n" + bytes(32 * MB))
        assert_problem(connection.answer(), 401, "unauthorized")
        connection.wait_until_dropped()


def test_a_slow_upload_may_outlast_the_idle_time(start_api):
    api = start_api(idle_seconds=1.5)
    with RawUpload(api, "/v1/jobs", FRENCH) as upload:
        for _ in range(20):
            upload.send(100)
            time.sleep(0.1)
        upload.send()
        assert upload.answer().status_code == 202


@pytest.mark.parametrize("storage_kind", ["folder"])
def test_a_download_that_nobody_reads_is_dropped(start_api, start_worker):
    api = start_api(idle_seconds=0.5)
    job = api.submit()
    start_worker(api).translate(audio=bytes(32 * MB))
    link = api.job(job)["urls"]["audio"].removeprefix(api.url)
    api.close()
    with RawConnection(api) as connection:
        connection.sendall(f"GET {link} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 200"
        wait_for(lambda: not api._server.server_state.connections)


@pytest.mark.parametrize("storage_kind", ["folder"])
def test_a_slow_download_may_outlast_the_idle_time(start_api, start_worker):
    api = start_api(idle_seconds=1)
    job = api.submit()
    # One long word makes an answer that is written all at once.
    start_worker(api).translate("a" * (32 * MB))
    with api.stream("GET", f"{job['urls']['self']}/transcript") as response:
        for _ in response.iter_bytes(MB):
            time.sleep(0.08)
    assert response.num_bytes_downloaded == 32 * MB + 1


def test_one_app_cannot_take_all_the_spool(api, monkeypatch):
    held = api._server._components[Spool]._held
    # A disk with 10 MB to spare, of which only the spool takes any.
    monkeypatch.setattr(DiskReserve, "room_for_uploads", lambda _: 10 * MB - held.total())
    audio = silent_wav(45)  # A little over 2 MB.

    with ExitStack() as stack:
        for count in (1, 2):
            stack.enter_context(RawUpload(api, "/v1/jobs", audio)).send(2 * MB)
            wait_for(lambda count=count: held["alice"] == count * 2 * MB)
        with RawUpload(api, "/v1/jobs", audio) as third:
            assert_problem(third.answer(), 429, "too_many_uploads")
        form = api.build_request("POST", "/v1/jobs", files={"file": audio})
        headers = {"Content-Type": form.headers["Content-Type"]}
        in_chunks = api.post("/v1/jobs", content=iter([form.read()]), headers=headers)
        assert_problem(in_chunks, 429, "too_many_uploads")
        api.submit(FRENCH)
        api.submit(audio, headers=bearer("bob"))

    wait_for(lambda: held.total() == 0)
    api.submit(audio)
    assert_problem(api.post_job(audio * 3), 503, "storage_unavailable")


def test_an_upload_that_shutdown_cuts_off_is_told_so(start_api):
    api = start_api(shutdown_seconds=1)
    with RawUpload(api, "/v1/jobs", FRENCH) as upload:
        upload.send(1000)
        wait_for(lambda: api._server.server_state.tasks)
        api.stop()
        answer = upload.answer()
    assert_problem(answer, 503, "shutting_down")
    assert answer.headers["retry-after"]
