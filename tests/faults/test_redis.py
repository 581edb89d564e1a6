"""Redis as hosts provide it: behind a name that fails over, with options and with ACL users."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from hibiki_jobs.errors import QueueFull, StoreUnavailable
from hibiki_jobs.settings import Settings
from hibiki_jobs.store.connection import LUA
from hibiki_jobs.store.durability import durability_problems
from hibiki_jobs.store.jobs import JobStore
from tests.faults.launcher import HELD
from tests.jobs.helpers import claim_all, register, submit, success
from tests.servers import ROOT, wait_for

SCRIPTS = "".join(path.read_text() for path in Path(str(LUA)).rglob("*.lua"))
COMMANDS = sorted(set(re.findall(r"\bcall\('([A-Z]+)'", SCRIPTS)))
EVERYTHING = "~* &* +@all"


def url_of_user(redis_server, rules):
    redis_server.client.execute_command("ACL SETUSER hibiki reset on >p@ss", *rules.split())
    return redis_server.url.replace("//", "//hibiki:p%40ss@")


def store_at(url):
    return closing(JobStore(Settings(redis_url=url, storage_url="file:///unused")))


def test_every_process_follows_a_failover(cluster, redis_pair):
    cluster.configure(redis_url=redis_pair.url, lease_seconds=5)
    worker = cluster.start_worker()
    cluster.start_api()
    running = cluster.wait(cluster.submit(temperature=HELD), "processing")["id"]
    wait_for(lambda: worker.metric("hibiki_engine_rows") == 1)

    redis_pair.demote()
    assert cluster.http.get("/readyz").status_code == 503
    redis_pair.promote()

    wait_for(lambda: cluster.http.get("/readyz").status_code == 200)
    # Celery's consumer and the API's subscription have moved too.
    clients = redis_pair.new.client.client_list
    wait_for(lambda: {"brpop", "subscribe"} <= {each["cmd"] for each in clients()})
    cluster.gate.touch()
    assert cluster.wait(running, "succeeded")["attempts"] == 1
    cluster.wait(cluster.submit(), "succeeded")


def test_the_documented_acl_user_and_url_options_run_a_job(cluster):
    docs = (ROOT / "docs" / "reliability.md").read_text()
    rules = re.search(r"ACL SETUSER hibiki on >\S+ (.*)", docs)[1]
    options = "health_check_interval=30&socket_keepalive=yes&socket_timeout=9&client_name=hibiki"
    cluster.configure(redis_url=f"{url_of_user(cluster.redis, rules)}?{options}&protocol=3")
    worker = cluster.start_worker()
    cluster.start_api()
    cluster.wait(cluster.submit(), "succeeded")

    assert cluster.redis.client.acl_log() == []
    assert [line for line in worker.logs if line["level"] != "info"] == []


def test_a_user_who_may_not_use_celery_or_publish_still_gets_jobs_done(cluster):
    cluster.configure(redis_url=url_of_user(cluster.redis, "~hibiki:* +@all -@dangerous -@pubsub"))
    cluster.configure(lease_seconds=2)
    cluster.start_worker()
    cluster.start_api()
    assert cluster.wait(cluster.submit(), "succeeded")["attempts"] == 1


@pytest.mark.parametrize("denied", ["-info", "-publish", "resetchannels"])
def test_info_and_publish_are_optional_and_missed_aloud(redis_server, denied):
    with store_at(url_of_user(redis_server, f"{EVERYTHING} {denied}")) as store:
        job = submit(store)
        (claim,) = claim_all(store, register(store))
        store.fleet.finish(claim, success(store, claim))
        assert store.get("app", job.id).status == "succeeded"
        missed = "INFO" if denied == "-info" else "PUBLISH"
        assert any(missed in problem for problem in durability_problems(store))


def test_a_full_redis_refuses_jobs_even_if_it_hides_its_memory(redis_server):
    with store_at(url_of_user(redis_server, f"{EVERYTHING} -info")) as store:
        redis_server.client.config_set("maxmemory", 1)
        with pytest.raises(QueueFull):
            store.check_room("app")


def test_a_script_that_lacks_any_other_command_changes_nothing(redis_server):
    def writes():
        return redis_server.client.info("persistence")["rdb_changes_since_last_save"]

    with store_at(url_of_user(redis_server, EVERYTHING)) as store:
        worker, _ = register(store), submit(store)
        before = writes()
        for command in COMMANDS:
            url_of_user(redis_server, f"{EVERYTHING} -{command}")
            with pytest.raises(StoreUnavailable, match=f"may not run {command} "):
                store.fleet.claim(worker.id)
        assert writes() == before


def test_an_unknown_url_option_is_named():
    with pytest.raises(ValueError, match="health_check"):
        Settings(redis_url="redis://127.0.0.1?health_check=30", storage_url="file:///unused")
