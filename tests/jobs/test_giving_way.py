"""When a long job makes way for another."""

import pytest

from hibiki_jobs.store.fleet import DiskRoom, ProgressReport
from tests.jobs.helpers import claim_all, register, submit

HOURS = 36_000


def fill(store, apps):
    """A worker whose every slot holds a long job. More of them wait."""
    worker = register(store, max_jobs=len(apps))
    for app in apps:
        submit(store, app, seconds=HOURS)
    claims = claim_all(store, worker)
    submit(store, apps[0], seconds=HOURS)
    return worker, claims


@pytest.mark.parametrize(
    ("holders", "app", "seconds", "passes"),
    [
        ("a", "b", 180, True),
        ("aaaa", "b", HOURS, True),
        ("abcd", "e", 180, True),
        # These would only take turns at starting again.
        ("a", "b", HOURS, False),
        ("aabb", "b", 180, False),
        ("aa", "a", 180, False),
    ],
)
def test_a_job_passes_when_it_evens_the_apps_out_or_is_much_shorter(
    store, holders, app, seconds, passes
):
    worker, _ = fill(store, holders)
    waiting = submit(store, app, seconds=seconds)
    for _ in range(2):
        assert len(store.fleet.make_way(worker.id)) <= passes
        assert [claim.job.id for claim in claim_all(store, worker)] in ([], [waiting.id])
    assert (store.get(app, waiting.id).status == "processing") == passes


def test_no_job_gives_way_while_another_worker_has_room(store):
    worker, _ = fill(store, "aa")
    register(store, "idle")
    submit(store, "b", seconds=180)
    assert store.fleet.make_way(worker.id) == set()


def test_a_job_gives_way_for_want_of_disk_too(store):
    submit(store, "a", seconds=HOURS)
    (claim,) = claim_all(store, worker := register(store))
    submit(store, "b", seconds=180)
    store.connection.redis.zrem("hibiki:takers:long:default", worker.id)
    assert store.fleet.make_way(worker.id, DiskRoom(free=0)) == {claim.token}


def test_a_job_that_gave_way_gets_further_before_it_does_so_again(store):
    worker, (first,) = fill(store, "a")
    passing = submit(store, "b", seconds=180)
    assert store.fleet.make_way(worker.id) == {first.token}
    store.fleet.release(first, "blameless")
    store.cancel("b", passing.id)
    (second,) = claim_all(store, worker)

    submit(store, "b", seconds=180)
    assert store.fleet.make_way(worker.id) == set()
    store.fleet.renew(worker, [ProgressReport(second, 0.01)])
    assert store.fleet.make_way(worker.id) == {second.token}


def test_long_jobs_give_way_to_one_that_must_run_alone(store):
    suspect = submit(store)
    for _ in range(2):
        store.fleet.release(store.fleet.claim(register(store).id), "crashed")
    submit(store, seconds=HOURS, priority=1)
    long, alone = claim_all(store, worker := register(store))
    assert (alone.job.id, store.fleet.make_way(worker.id)) == (suspect.id, {long.token})
