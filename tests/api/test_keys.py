import httpx
import pytest
from pydantic import ValidationError

from hibiki_api.settings import ApiSettings
from tests.api.harness import assert_problem, bearer
from tests.servers import HIBIKI

JOB_ROUTES = [
    ("GET", ""),
    ("GET", "/events"),
    ("GET", "/audio"),
    ("GET", "/tokens"),
    ("GET", "/codes"),
    ("GET", "/transcript"),
    ("POST", "/cancel"),
    ("POST", "/retry"),
    ("DELETE", ""),
]
OPERATIONS = ["/metrics", "/v1/workers", "/v1/prometheus/targets"]


def test_an_app_sees_only_its_own_jobs_under_any_of_its_keys(api, worker):
    job = api.submit()
    worker.translate()

    for other in ("bob", "bare"):
        for method, route in JOB_ROUTES:
            response = api.request(method, job["urls"]["self"] + route, headers=bearer(other))
            assert_problem(response, 404, "not_found")
        assert api.get("/v1/jobs", headers=bearer(other)).json()["data"] == []
    assert api.get(job["urls"]["self"], headers=bearer("alice-old")).json()["id"] == job["id"]


def test_only_health_checks_and_the_page_need_no_key(api):
    open_routes = {"/", "/healthz", "/readyz", "/v1/uploads/{upload_id}"}
    with httpx.Client(base_url=api.url) as stranger:
        for path, methods in stranger.get("/openapi.json").json()["paths"].items():
            for method in methods if path not in open_routes else ():
                for headers in ({}, bearer("wrong"), {"Authorization": "Bearer alice"}):
                    response = stranger.request(method, path, headers=headers)
                    assert_problem(response, 401, "unauthorized")
                    assert response.headers["www-authenticate"] == "Bearer"
        for path in ("/", "/static/main.js", "/healthz", "/readyz"):
            assert stranger.get(path).status_code == 200


def test_operations_need_an_operators_key(api):
    for path in OPERATIONS:
        assert_problem(api.get(path), 403, "operator_only")
        assert api.get(path, headers=bearer("ops")).status_code == 200


def test_keys_never_reach_redis(api, redis_server, tmp_path):
    api.submit(headers=bearer("bare"))
    api.submit()
    written = b"".join(file.read_bytes() for file in (tmp_path / "redis").rglob("*.aof"))
    assert b"fr.flac" in written
    assert b"bare-secret" not in written and b"alice-secret" not in written


@pytest.mark.parametrize("keys", ["app:", ":hush", "hush hush", "a:hush,b:hush"])
def test_a_malformed_key_is_refused_without_being_shown(keys):
    with pytest.raises(ValidationError, match="HIBIKI_API_KEYS") as refusal:
        ApiSettings(storage_url="file:///unused", api_keys=keys)
    assert "hush" not in str(refusal.value)


def test_with_no_keys_a_web_page_cannot_drive_the_api(start_api):
    api = start_api(api_keys="", operator_keys="")

    for host in ("rebound.example", f"127.0.0.1.rebound.example:{api.port}", "localhost.example"):
        assert_problem(api.get("/v1/jobs", headers={"Host": host}), 403, "foreign_host")
    for origin in ("https://site.example", "null", "http://127.0.0.1:1"):
        assert_problem(api.post_job(headers={"Origin": origin}), 403, "foreign_origin")
    assert not api.jobs()

    for host in (f"localhost:{api.port}", f"[::1]:{api.port}", "[::1]", "127.0.0.1"):
        assert api.post_job(headers={"Host": host, "Origin": f"http://{host}"}).status_code == 202
    assert all(api.get(path).status_code == 200 for path in OPERATIONS)


def test_with_keys_another_site_may_call(api):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "prefer"}
    response = httpx.options(f"{api.url}/v1/jobs", headers=asking | {"Origin": "https://a.example"})
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, "*")


def test_with_no_keys_the_command_refuses_to_bind_beyond_loopback(spawn, service_env):
    process = spawn(HIBIKI, "api", "--host", "0.0.0.0", env=service_env)
    assert process.wait() == 1
    assert "HIBIKI_API_KEYS" in process.output and "Traceback" not in process.output
