"""Redis as hosts provide it: behind a name that fails over, with options and with ACL users."""

import re
import tempfile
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
from tests.servers import ROOT, RedisServer, wait_for

SCRIPTS = "".join(path.read_text() for path in Path(str(LUA)).rglob("*.lua"))
COMMANDS = sorted(set(re.findall(r"\bcall\('([A-Z]+)'", SCRIPTS)))
EVERYTHING = "~* &* +@all"


def url_of_user(redis_server, rules):
    redis_server.client.execute_command("ACL SETUSER hibiki reset on >p@ss", *rules.split())
    return redis_server.url.replace("//", "//hibiki:p%40ss@")


def store_at(url):
    return closing(JobStore(Settings(redis_url=url, storage_url="file:///unused")))


@pytest.fixture
def pair(tmp_path):
    """A primary, its replica, and a name for the primary. A link stands in for the DNS record."""
    with tempfile.TemporaryDirectory() as folder:
        name, *sockets = (Path(folder, each) for each in ("name", "old", "new"))
        options = ("--repl-diskless-sync-delay", "0", "--unixsocket")
        old, new = (RedisServer(tmp_path / path.name, *options, path) for path in sockets)
        new.client.replicaof("127.0.0.1", old.port)
        name.symlink_to("old")
        yield old, new, name
        old.kill()
        new.kill()


def test_every_process_follows_a_failover(cluster, pair):
    old, new, name = pair
    cluster.configure(redis_url=f"unix://{name}?db=1&health_check_interval=30", lease_seconds=5)
    worker = cluster.start_worker()
    cluster.start_api()
    running = cluster.wait(cluster.submit(temperature=HELD), "processing")["id"]
    wait_for(lambda: worker.metric("hibiki_engine_rows") == 1)
    written = old.client.info("replication")["master_repl_offset"]
    wait_for(lambda: new.client.info("replication")["master_repl_offset"] >= max(written, 1))

    # Demoted, and cut off from the new primary: it passes on nothing.
    old.client.config_set("masterauth", "wrong")
    old.client.replicaof("127.0.0.1", new.port)
    assert cluster.http.get("/readyz").status_code == 503
    new.client.replicaof("no", "one")
    name.unlink()
    name.symlink_to("new")

    wait_for(lambda: cluster.http.get("/readyz").status_code == 200)
    # Celery's consumer and the API's subscription have moved too.
    wait_for(lambda: {"brpop", "subscribe"} <= {each["cmd"] for each in new.client.client_list()})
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
