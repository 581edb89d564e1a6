"""An operator's drain: its rules in the store, and a real worker under one."""

import signal
import time

import pytest

from tests.faults.launcher import HELD
from tests.jobs.helpers import claim_all, register, submit
from tests.servers import wait_for


@pytest.fixture
def start(store):
    def start(name, model="digits", host="mini"):
        time.sleep(0.002)  # Times are in milliseconds.
        worker = register(store, "template", model).model_copy(update={"id": name, "host": host})
        store.fleet.leave("template")
        store.fleet.renew(worker)
        time.sleep(0.002)
        return worker

    return start


def drained(store):
    return {each.id for each in store.fleet.workers() if each.drained and each.state != "dead"}


@pytest.mark.parametrize("ending", ["stopped", "crashed", "killed"])
def test_a_drain_passes_to_the_worker_that_starts_in_its_place(store, start, redis_server, ending):
    beside = start("beside")
    start("old")
    store.fleet.set_drained("old", True)
    if ending != "killed":
        store.fleet.leave("old", crashed=ending == "crashed")
    start("elsewhere", host="another")
    start("other-model", model="zero")
    new = start("new")
    submit(store)
    assert claim_all(store, new) == []

    redis_server.client.zadd("hibiki:leases", {"old": 0}, xx=True)
    for worker in (beside, new):
        store.fleet.renew(worker)
    start("one-more")
    store.fleet.renew(new)
    start("one-more")
    assert drained(store) == {"new"}

    store.fleet.set_drained("new", False)
    store.fleet.leave("new")
    assert len(claim_all(store, start("newest"))) == 1 and drained(store) == set()


def test_a_worker_that_starts_beside_a_drained_one_is_soon_free(store, start):
    first = start("first")
    store.fleet.set_drained("first", True)
    second = start("second")
    for worker in (first, second):
        store.fleet.renew(worker)
    assert drained(store) == {"first"}


def test_a_drained_worker_stays_up_and_idle_even_after_a_restart(cluster):
    first = cluster.start_worker()
    cluster.start_api()
    held = cluster.wait(cluster.submit(temperature=HELD), "processing")
    cluster.http.post(f"/v1/workers/{held['worker']}/drain").raise_for_status()
    waiting = cluster.submit()
    cluster.gate.touch()
    cluster.wait(held["id"], "succeeded")
    seen = cluster.listing(first).last_seen
    wait_for(lambda: cluster.listing(first).last_seen > seen)

    first.send(signal.SIGTERM)
    assert first.wait() == 0
    second = cluster.wait_for_state(cluster.start_worker(), "draining")
    assert second.drained and cluster.job(waiting)["status"] == "queued"
    cluster.http.post(f"/v1/workers/{second.id}/resume").raise_for_status()
    assert cluster.wait(waiting, "succeeded")["worker"] == second.id
