"""Keys that change while `hibiki --env-file FILE api` runs."""

import signal

import httpx

from tests.api.harness import bearer
from tests.servers import HIBIKI, free_port, wait_for


def test_keys_are_added_and_revoked_without_a_restart(spawn, service_env, tmp_path):
    keys, port = tmp_path / "api.env", free_port()
    keys.write_text("HIBIKI_API_KEYS=alice:alice-secret\r\n", "utf-8-sig")
    api = spawn(HIBIKI, "--env-file", keys, "api", "--port", port, env=service_env)

    def admitted() -> set[str]:
        url = f"http://127.0.0.1:{port}/v1/jobs"
        callers = {"alice": bearer("alice"), "bob": bearer("bob"), "anyone": {}}
        return {name for name, key in callers.items() if httpx.get(url, headers=key).is_success}

    assert wait_for(admitted, ignoring=(httpx.TransportError,)) == {"alice"}

    keys.write_text("HIBIKI_API_KEYS=bob:bob-secret\n")
    wait_for(lambda: "1 added, 1 revoked" in api.output)
    assert admitted() == {"bob"}
    api.send(signal.SIGHUP)
    wait_for(lambda: "0 added, 0 revoked" in api.output)

    keys.write_text("HIBIKI_API_KEYS=alice:hush hush\n")
    api.send(signal.SIGHUP)
    wait_for(lambda: "keeping the keys as they were: key 1 of HIBIKI_API_KEYS" in api.output)
    assert admitted() == {"bob"} and "hush" not in api.output

    keys.write_text("")
    api.send(signal.SIGHUP)
    wait_for(lambda: "0 added, 1 revoked" in api.output)
    assert admitted() == set()
