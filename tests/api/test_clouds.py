"""The API, the sweeper and the doctor on stand-ins for the storage services that people use."""

from contextlib import ExitStack
from io import BytesIO
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from hibiki_cli.commands.doctor.storage import check_storage
from hibiki_jobs.errors import StorageError
from hibiki_jobs.settings import Settings
from hibiki_jobs.storage import open_storage
from hibiki_jobs.sweeper import sweep_storage
from tests.api.harness import FRENCH, assert_problem
from tests.clouds import SERVICES, Cloud, documented_policy, policy, running_cloud
from tests.servers import wait_for


@pytest.fixture
def use_cloud(service_env, monkeypatch):
    with ExitStack() as stack:

        def use(**behaviour) -> Cloud:
            cloud = stack.enter_context(running_cloud(**behaviour))
            for name, value in cloud.env.items():
                monkeypatch.setenv(name, value)
            return cloud

        yield use


@pytest.mark.parametrize("name", SERVICES)
def test_a_job_is_uploaded_either_way_and_erased_whole(name, use_cloud, start_api, start_worker):
    cloud = use_cloud(**SERVICES[name])
    api = start_api()
    worker = start_worker(api)
    assert api.get("/readyz").status_code == 200
    posted, put = (api.post("/v1/uploads", json={"size": len(FRENCH)}).json() for _ in range(2))
    assert posted["url"].startswith(api.url) == (name in ("b2", "r2"))
    assert put["put_url"].startswith(cloud.env["AWS_ENDPOINT_URL"])
    assert_problem(api.post("/v1/jobs", json={"upload_id": put["id"]}), 409, "upload_incomplete")

    httpx.post(posted["url"], data=posted["fields"], files={"file": FRENCH}).raise_for_status()
    for audio in (FRENCH[::-1], FRENCH):
        httpx.put(put["put_url"], content=audio).raise_for_status()
    for upload in (posted, put):
        job = api.post("/v1/jobs", json={"upload_id": upload["id"]}).raise_for_status().json()
        worker.translate()
        assert api.get(f"{job['urls']['self']}/transcript").text == "three one four\n"
        api.delete(job["urls"]["self"]).raise_for_status()

    # The sweeper now meets keys that are gone already, or were never written.
    api.stop()
    worker.store.ledger.discard([worker.store.ledger.reserve_input()])

    def nothing_is_left():
        sweep_storage(worker.store, worker.storage)
        with worker.store.connection.commands() as redis:
            return redis.zcard("hibiki:garbage") == 0

    wait_for(nothing_is_left)  # the API's last sweep may still hold some keys
    assert cloud.versions() == []


def test_erasing_versions_spares_longer_names_and_is_finished_after_a_failure(use_cloud):
    cloud = use_cloud(quirks=[policy(without="s3:DeleteObjectVersion")], versioned=True)
    storage = open_storage(Settings())
    for key in ("a", "a", "ab"):
        storage.put(key, BytesIO(b"words"))
    with pytest.raises(StorageError, match="AccessDenied"):
        storage.delete(["a"])
    cloud.quirks = []
    open_storage(Settings()).delete(["a"])
    assert cloud.versions() == ["hibiki/ab"]


def test_the_doctor_passes_the_documented_policy_and_names_each_missing_action(use_cloud):
    cloud = use_cloud(**SERVICES["aws"])
    assert [finding.verdict for finding in check_storage(Settings())] == ["ok", "ok"]
    assert cloud.versions() == []
    for action in (action for statement in documented_policy() for action in statement["Action"]):
        cloud.quirks = [policy(without=action)]
        (finding,) = check_storage(Settings())
        assert (
            finding.verdict == "FAIL"
            and action in finding.fix.replace(",", " ").replace(". ", " ").split()
        )


@pytest.mark.parametrize("variable", ["AWS_REGION", "AWS_DEFAULT_REGION"])
def test_urls_for_aws_name_the_region(variable, service_env, monkeypatch):
    """Signing sends nothing."""
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv(variable, "af-south-1")
    storage = open_storage(Settings(storage_url="s3://recordings/jobs"))
    host = "recordings.s3.af-south-1.amazonaws.com"

    form, put = storage.presign_form("a", 10, 60), urlsplit(storage.presign_put("a", 10, 60))
    assert form.url == f"https://{host}/"
    assert "/af-south-1/s3/" in form.fields["x-amz-credential"]
    assert (put.netloc, parse_qs(put.query)["X-Amz-SignedHeaders"]) == (
        host,
        ["content-length;host"],
    )
