"""The compose file's services, run natively, with its worker and one that joins as a Mac would."""

import json
import math
import re
import subprocess

import boto3
import httpx
import pytest
import redis
from botocore.exceptions import ClientError
from dotenv import dotenv_values

from hibiki_jobs.store.durability import REQUIRED
from tests.cluster import TRANSLATIONS, App
from tests.fleet.stack import DOCKER, Stack, image, require
from tests.servers import CLIPS, HIBIKI, free_port, wait_for

DASHBOARD = json.loads((DOCKER / "grafana" / "dashboards" / "hibiki.json").read_text())


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    require("garage", "openssl", "prometheus", "promtool", "redis-server")
    stack = Stack(tmp_path_factory.mktemp("stack"))
    try:
        stack.run("secrets")
        stack.start("redis")
        stack.start("garage")
        stack.run("bucket")
        for name in ("api", "worker", "prometheus"):
            stack.start(name)
        flags = ["--model", "digits", "--name", "mini", "--metrics-port", free_port()]
        # With this lease it looks for work every ten minutes, unless Celery wakes it.
        stack.spawn("mini", as_mini(stack, "worker", *flags), {"HIBIKI_LEASE_SECONDS": "3000"})
        wait_for(lambda: len(workers_of(stack)) == 2, ignoring=(httpx.HTTPError,))
        yield stack
    finally:
        stack.close()


def as_mini(stack: Stack, *words) -> list:
    return [HIBIKI, "--env-file", stack.secret("worker", "worker.env"), *words]


def workers_of(stack: Stack) -> list[dict]:
    return stack.client("operator").http.get("/v1/workers").raise_for_status().json()["workers"]


def bucket_client(stack: Stack):
    env = dotenv_values(stack.secret("worker", "worker.env"))
    session = boto3.Session(env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"])
    return session.client("s3", env["AWS_DEFAULT_REGION"], endpoint_url=env["AWS_ENDPOINT_URL"])


def translate(app: App, model: str) -> dict:
    job = app.post("pt", {"Prefer": "wait=60"}, model=model, greedy="true").json()
    assert job["output"]["text"] == TRANSLATIONS["pt"]
    return job


def test_an_api_and_a_celery_worker_run_over_tls(stack):
    app = App(free_port())
    stack.spawn("second-api", as_mini(stack, "api", "--port", app.port))
    app.wait_until_up()
    assert translate(app, "mini")["model"] == "mini"
    for name in ("second-api", "mini"):
        assert [line for line in stack.processes[name].logs if line["level"] != "info"] == []


def test_the_health_check_passes(stack):
    assert subprocess.call(stack.command("api", image("api")["healthcheck"])) == 0


def test_redis_is_durable_and_nothing_opens_without_credentials(stack):
    url = dotenv_values(stack.secret("worker", "worker.env"))["HIBIKI_REDIS_URL"]
    with redis.from_url(url, decode_responses=True) as client:
        assert client.config_get(*REQUIRED) == {name: want for name, (want, _) in REQUIRED.items()}
    for without_password in (re.sub(":\\w+@", "", url), f"redis://127.0.0.1:{stack.ports[6379]}"):
        with pytest.raises(redis.AuthenticationError):
            redis.from_url(without_password, retry=None).ping()
    with pytest.raises(redis.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
        redis.from_url(url.split("?")[0], retry=None).ping()
    with httpx.Client(trust_env=False) as http:
        assert http.get(f"{stack.url(3900)}/hibiki").status_code == 403
        assert http.get(f"{stack.url(8000)}/v1/jobs").status_code == 401
    assert stack.client("app").http.get("/metrics").status_code == 403


def test_a_page_on_another_site_uploads_straight_to_garage(stack):
    audio, origin = (CLIPS / "pt.flac").read_bytes(), {"Origin": "https://app.example"}
    upload = stack.client("app").http.post("/v1/uploads", json={"size": len(audio)}).json()
    assert upload["url"].startswith(stack.url(3900))
    with httpx.Client(headers=origin, trust_env=False) as page:
        preflight = {
            "Access-Control-Request-Method": "PUT",
            "Access-Control-Request-Headers": "content-type",
        }
        for answer in (
            page.post(upload["url"], data=upload["fields"], files={"file": audio}),
            page.options(upload["put_url"], headers=preflight),
            page.put(upload["put_url"], content=audio),
        ):
            assert answer.is_success, answer.text
            assert answer.headers["access-control-allow-origin"] in ("*", origin["Origin"])
    with pytest.raises(ClientError, match="AccessDenied"):
        bucket_client(stack).delete_bucket_cors(Bucket="hibiki")


def test_the_api_and_garage_both_keep_the_disks_reserve(stack):
    job = translate(stack.client("app"), "mini")
    more_than_is_free = {"HIBIKI_DISK_RESERVE_BYTES": str(10**15)}
    app = stack.client("app", port=free_port())
    env = stack.processes["api"].env | more_than_is_free
    stack.spawn("full-api", [HIBIKI, "api", "--port", app.port], env)
    app.wait_until_up()
    for refused in (app.post("pt"), app.http.post("/v1/uploads")):
        assert (refused.status_code, refused.json()["code"]) == (503, "storage_unavailable")

    bucket = stack.processes["bucket"]
    assert stack.spawn("bucket", bucket.command, bucket.env | more_than_is_free).wait() == 0
    try:
        with pytest.raises(ClientError, match="quota"):
            bucket_client(stack).put_object(Bucket="hibiki", Key="result", Body=bytes(10_000))
        assert app.http.get(f"/v1/jobs/{job['id']}/audio").is_success
        assert app.http.delete(f"/v1/jobs/{job['id']}").is_success
        bucket_client(stack).put_object(Bucket="hibiki", Key="result", Body=bytes(10_000))
    finally:
        stack.run("bucket")


def test_prometheus_finds_both_workers_and_answers_every_dashboard_query(stack):
    def scrapes() -> list[int]:
        return [int(each["value"][1]) for each in stack.query("sum_over_time(up[1h])")]

    wait_for(lambda: len(scrapes()) == 4 and min(scrapes()) > 0, ignoring=(httpx.HTTPError,))
    found = {each["metric"]["instance"] for each in stack.query('up{job="hibiki-worker"} == 1')}
    assert found == {worker["metrics_address"] for worker in workers_of(stack)}
    for model in ("digits", "mini"):
        translate(stack.client("app"), model)

    def has_data(query: str) -> bool:
        result = stack.query(query.replace("$__rate_interval", "1m").replace("$host", ".*"))
        return any(math.isfinite(float(each["value"][1])) for each in result)

    wait_for(lambda: len(stack.query("hibiki_audio_in_seconds_total > 0")) == 2)
    targets = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
    assert len(targets) > 20
    for target in targets:
        print(target["expr"])
        wait_for(lambda target=target: has_data(target["expr"]), seconds=20)

    metric, label = re.findall(r"\w+", DASHBOARD["templating"]["list"][0]["query"])[1:]
    assert stack.prometheus(f"label/{label}/values", **{"match[]": metric})


def test_the_alerts_read_metrics_that_exist(stack):
    def names() -> set[str]:
        return set(stack.prometheus("label/__name__/values"))

    rules = (DOCKER / "prometheus" / "alerts.yml").read_text()
    wanted = set(re.findall(r"\b(?:hibiki|garage)_\w+", rules))
    wait_for(lambda: wanted <= names(), seconds=30, ignoring=(httpx.HTTPError,))
    loaded = [rule for group in stack.prometheus("rules")["groups"] for rule in group["rules"]]
    assert [rule["health"] for rule in loaded] == ["ok"] * rules.count("- alert:")


def test_metrics_pass_promtool_and_neither_they_nor_logs_hold_anything_private(stack):
    job = translate(stack.client("app"), "mini")
    assert stack.client("app").http.get(job["urls"]["audio"]).is_success
    pages = [stack.client("operator").http.get("/metrics").text]
    for worker in workers_of(stack):
        pages.append(httpx.get(f"http://{worker['metrics_address']}", trust_env=False).text)
    for page in pages:
        lint = subprocess.run(
            ["promtool", "check", "metrics"], input=page, capture_output=True, text=True
        )
        assert lint.returncode == 0, lint.stderr
        assert "hibiki_" in page and job["id"] not in page

    for name in ("api", "mini"):
        assert job["id"] in {line.get("job_id") for line in stack.processes[name].logs}
    shown = "".join([*pages, *(process.output for process in stack.processes.values())])
    secrets = json.loads(stack.secret("operator", "secrets.json").read_text())["secrets"]
    for private in (*secrets.values(), TRANSLATIONS["pt"], job["urls"]["audio"].split("?")[1]):
        assert private not in shown


def test_a_second_start_changes_nothing(stack):
    stack.run("secrets")
    stack.run("bucket")
    assert stack.client("app").http.get("/readyz").is_success


def test_a_killed_worker_stays_a_target_and_starts_its_alert(stack):
    with stack.processes["worker"].down():
        alerts = wait_for(
            lambda: stack.query('ALERTS{alertname="HibikiWorkerDown"}'), ignoring=(httpx.HTTPError,)
        )
    assert [each["metric"]["instance"] for each in alerts] == [f"127.0.0.1:{stack.ports[9464]}"]


def test_a_rotated_storage_key_replaces_the_old_one(stack):
    """Last, since it leaves the running services with the old key."""
    old, kept = bucket_client(stack), stack.secret("operator", "secrets.json")
    kept.write_text(re.sub('.*"s3".*', "", kept.read_text()))
    stack.run("secrets")
    stack.run("bucket")
    bucket_client(stack).head_bucket(Bucket="hibiki")
    with pytest.raises(ClientError, match="403"):
        old.head_bucket(Bucket="hibiki")
