"""No test here looks up or dials anything but its own receiver on loopback."""

import asyncio
import socket
import ssl
import threading
from ipaddress import ip_address

import httpx2
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from hibiki_api.webhooks.delivery import MAX_ATTEMPTS
from hibiki_jobs.addresses import AddressPolicy, AddressRefused, is_public
from tests.api.harness import assert_problem, bearer
from tests.api.receiver import Receiver, self_signed
from tests.servers import wait_for

QUICK = {"webhook_allowed_hosts": "127.0.0.1", "webhook_retry_seconds": 0.05}


@pytest.fixture
def api(start_api):
    return start_api(**QUICK)


def end_a_job(api, url: str) -> dict:
    return api.post(api.submit(webhook_url=url)["urls"]["cancel"]).json()


def outcome(api, job: dict) -> dict:
    wait_for(lambda: api.job(job)["webhook"]["status"] != "pending")
    return api.job(job)["webhook"]


def verifier(api, app: str = "alice") -> Webhook:
    return Webhook(api.get("/v1/webhooks/secret", headers=bearer(app)).json()["secret"])


def test_each_ending_is_announced_and_signed_for_that_app_alone(api, worker, receiver):
    endings = {
        "succeeded": lambda job: worker.finish("three"),
        "failed": lambda job: worker.fail("too_long"),
        "canceled": lambda job: api.post(job["urls"]["cancel"]),
    }
    for count, (status, end) in enumerate(endings.items(), 1):
        job = api.submit(webhook_url=f"{receiver.url}/hook?for=me", metadata='{"call": "é"}')
        worker.claim()
        end(job)

        call = receiver.wait(count)
        event = verifier(api).verify(call.body, call.headers)
        assert (call.path, event["type"]) == ("/hook?for=me", f"job.{status}")
        assert (event["data"]["id"], event["data"]["metadata"]) == (job["id"], {"call": "é"})
        if status == "succeeded":
            assert httpx2.get(event["data"]["urls"]["transcript"]).text == "three\n"
        assert "cookie" not in call.headers
        with pytest.raises(WebhookVerificationError):
            verifier(api, "bob").verify(call.body, call.headers)
        assert outcome(api, job).items() >= {"status": "delivered", "attempts": 1}.items()
    assert len(receiver.calls) == 3


def test_failures_are_retried_with_backoff_and_redirects_are_not_followed(api, receiver):
    receiver.statuses = [500, 307, 429]
    webhook = outcome(api, end_a_job(api, receiver.url))

    assert (webhook["status"], webhook["attempts"], webhook["error"]) == ("delivered", 4, None)
    assert {(call.path, call.headers["webhook-id"]) for call in receiver.calls} == {
        ("/", receiver.calls[0].headers["webhook-id"])
    }
    times = [call.at for call in receiver.calls]
    assert all(times[n + 1] - times[n] >= 0.05 * 4**n for n in range(3))


def test_retries_go_on_after_a_restart(start_api, receiver):
    receiver.statuses = [503]
    first = start_api(**QUICK | {"webhook_retry_seconds": 2})
    job, secret = end_a_job(first, receiver.url), verifier(first)
    wait_for(lambda: first.job(job)["webhook"]["attempts"])
    first.stop()

    assert outcome(start_api(**QUICK), job)["status"] == "delivered"
    call = receiver.wait(2)
    assert secret.verify(call.body, call.headers)["data"]["webhook"]["response_status"] == 503


def test_giving_up(start_api, receiver):
    api = start_api(**QUICK | {"webhook_retry_seconds": 1e-6})
    for statuses in ([410], [500] * MAX_ATTEMPTS):
        receiver.statuses = list(statuses)
        webhook = outcome(api, end_a_job(api, receiver.url))
        assert (webhook["status"], webhook["attempts"]) == ("failed", len(statuses))
        assert str(statuses[0]) in webhook["error"]


def test_a_slow_receiver_holds_up_nothing(start_api, receiver):
    api = start_api(**QUICK, webhook_timeout_seconds=600)
    slow = [end_a_job(api, f"{receiver.url}/slow") for _ in range(5)]
    receiver.wait(5)
    assert outcome(api, end_a_job(api, receiver.url))["status"] == "delivered"
    assert all(api.job(job)["webhook"]["attempts"] == 0 for job in slow)


def test_one_apps_hanging_receiver_takes_only_its_share(start_api, receiver, monkeypatch):
    monkeypatch.setattr("hibiki_api.webhooks.delivery._MAX_IN_FLIGHT", 6)
    api = start_api(**QUICK, webhook_timeout_seconds=600)
    for _ in range(8):
        end_a_job(api, f"{receiver.url}/slow")
    receiver.wait(3)
    api.headers.update(bearer("bob"))
    assert outcome(api, end_a_job(api, receiver.url))["status"] == "delivered"
    assert [call.path for call in receiver.calls] == ["/slow", "/slow", "/slow", "/"]


def test_a_receiver_that_never_answers_times_out(start_api, receiver):
    api = start_api(**QUICK, webhook_timeout_seconds=0.2)
    job = end_a_job(api, f"{receiver.url}/slow")
    assert "No answer" in wait_for(lambda: api.job(job)["webhook"]["error"])


def test_an_allowed_name_is_called_by_that_name(start_api, receiver):
    api = start_api(webhook_allowed_hosts="localhost")
    host = f"localhost:{receiver.server_port}"
    assert outcome(api, end_a_job(api, f"http://me:pw@{host}/"))["status"] == "delivered"
    headers = receiver.wait().headers
    assert (headers["host"], headers["authorization"]) == (host, "Basic bWU6cHc=")


def test_a_certificate_is_checked_against_the_name_not_the_address(
    start_api, tmp_path, monkeypatch
):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    self_signed(certificate, key)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    tls, receiver = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Receiver()
    tls.load_cert_chain(certificate, key)
    receiver.socket = tls.wrap_socket(receiver.socket, server_side=True)
    api, port = start_api(webhook_allowed_hosts="localhost,127.0.0.1"), receiver.server_port

    with receiver:
        assert outcome(api, end_a_job(api, f"https://localhost:{port}"))["status"] == "delivered"
        job = end_a_job(api, f"https://127.0.0.1:{port}")
        assert "CERTIFICATE_VERIFY_FAILED" in wait_for(lambda: api.job(job)["webhook"]["error"])


def test_loopback_is_refused_by_default_however_it_is_written(start_api, receiver):
    api, port = start_api(webhook_allow_public=True), receiver.server_port
    for host in ("127.0.0.1", "localhost", "[::1]", "[::ffff:127.0.0.1]"):
        assert_problem(api.post_job(webhook_url=f"http://{host}:{port}"), 422, "webhook_refused")

    # Only the resolver shows what this host is.
    webhook = outcome(api, end_a_job(api, f"http://2130706433:{port}"))
    assert (webhook["status"], webhook["attempts"]) == ("failed", 1)
    assert "not a public address" in webhook["error"]
    assert not receiver.calls


def test_the_policy_checks_what_a_name_resolves_to():
    url = httpx2.URL("http://localhost")
    with pytest.raises(AddressRefused):
        asyncio.run(AddressPolicy().resolve(url))
    assert "127.0.0.1" in asyncio.run(AddressPolicy(["127.0.0.0/8", "::1"]).resolve(url))


def test_a_name_whose_lookup_hangs_holds_up_no_other(monkeypatch):
    policy, answer = AddressPolicy(["127.0.0.1"]), threading.Event()

    def look_up(name, *_, **__):
        if name == "hanging.test":
            answer.wait()
        return [(("127.0.0.1", 0),)]

    async def resolve_behind_others() -> list[str]:
        hanging = asyncio.gather(
            *(policy.resolve(httpx2.URL("http://hanging.test")) for _ in range(100))
        )
        try:
            await asyncio.sleep(0)
            return await asyncio.wait_for(policy.resolve(httpx2.URL("http://sound.test")), 30)
        finally:
            answer.set()
            await hanging

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    assert asyncio.run(resolve_behind_others()) == ["127.0.0.1"]


def test_which_addresses_are_public():
    private = (
        "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.169.254 172.16.0.1 192.0.0.192 192.168.1.1 "
        "198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 "
        "64:ff9b:1::1 2001::1 2002:a00:1:: fc00::1 fe80::1 fec0::1 ff0e::1"
    )
    assert [text for text in private.split() if is_public(ip_address(text))] == []
    public = "93.184.215.14 ::ffff:93.184.215.14 64:ff9b::5db8:d70e 2606:2800:21f::1"
    assert all(is_public(ip_address(text)) for text in public.split())


def test_which_urls_are_accepted():
    own = ["hooks.internal", "10.1.0.0/16"]
    for url in ("https://example.com/a?b", "http://HOOKS.internal:81", "http://10.1.2.3"):
        assert AddressPolicy(own).check_url(url) == url
    for url in (
        "example.com",
        "ftp://example.com",
        "file:///etc/passwd",
        "http://",
        "http://example.com:99999",
        "http://example.com/\n",
        "http://a.localhost.",
        "http://10.2.0.1",
        "http://example.com@10.2.0.1",
    ):
        with pytest.raises(AddressRefused):
            AddressPolicy(own).check_url(url)
    for url in ("https://example.com", "https://93.184.215.14"):
        with pytest.raises(AddressRefused):
            AddressPolicy(own, allow_public=False).check_url(url)
