"""Claims, their tokens and what happens when a worker loses them."""

import time

import pytest

from hibiki_jobs.record import Word, WordChange
from hibiki_jobs.store.fleet import ProgressReport
from hibiki_jobs.sweeper import sweep_records
from tests.jobs.helpers import claim_all, register, submit, success


@pytest.fixture
def lapse(store, redis_server):
    """Sweep as if the worker had been silent for a lease, with Redis up all along or just back."""

    def lapse(worker, *, redis_was_away=False):
        now = redis_server.client.time()[0]
        last = now - 60 if redis_was_away else now + 60
        redis_server.client.hset("hibiki:sweeps", mapping={"last": last, "unbroken_since": 0})
        redis_server.client.zadd("hibiki:leases", {worker.id: now - 1})
        sweep_records(store)

    return lapse


def test_only_the_latest_claim_can_report_or_finish(store, lapse):
    job, slow = submit(store), register(store, "slow")
    (stale,) = claim_all(store, slow)
    lapse(slow)
    (current,) = claim_all(store, register(store, "heir"))

    assert store.fleet.renew(slow, [ProgressReport(stale, 0.9)]).lost == {stale.token}
    refused = success(store, stale)
    assert not store.fleet.finish(stale, refused)
    store.fleet.release(stale, "crashed")
    assert sorted(store.ledger.take_garbage(10, 60)) == sorted(refused.output.keys)
    now = store.get("app", job.id)
    assert (now.status, now.worker, now.attempts, now.progress) == ("processing", "heir", 2, 0)
    assert store.fleet.finish(current, success(store, current))


def test_finishing_twice_keeps_the_result(store):
    job = submit(store)
    (claim,) = claim_all(store, register(store))
    outcome = success(store, claim)
    assert store.fleet.finish(claim, outcome)
    done = store.get("app", job.id)

    assert store.fleet.finish(claim, outcome)
    store.ledger.discard([*outcome.output.keys, job.input.key])
    assert store.cancel("app", job.id) == done
    assert store.ledger.take_garbage(10, 60) == []


def test_no_lease_runs_out_just_after_redis_was_away(store, lapse):
    job, worker = submit(store), register(store)
    claim_all(store, worker)
    lapse(worker, redis_was_away=True)
    sweep_records(store)
    assert store.get("app", job.id).status == "processing"


def test_a_claim_whose_answer_was_lost_goes_back_uncounted(store):
    job, worker = submit(store), register(store)
    claim_all(store, worker)
    store.fleet.renew(worker, [])
    back = store.get("app", job.id)
    assert (back.status, back.attempts, back.deaths, back.started_at) == ("queued", 0, 0, None)


def test_after_two_deaths_a_job_runs_alone_and_only_a_death_alone_fails_it(store, lapse):
    suspect = submit(store)
    for _ in range(2):
        worker = register(store)
        assert [claim.alone for claim in claim_all(store, worker)] == [False]
        lapse(worker)

    # It waits for a job that was there first, and nothing else joins them.
    first, _ = submit(store, priority=1), submit(store)
    claims = claim_all(store, register(store))
    assert [(c.job.id, c.alone) for c in claims] == [(first.id, False), (suspect.id, True)]
    lapse(worker)
    assert store.get("app", suspect.id).status == "queued"

    store.cancel("app", first.id)
    assert [claim.job.id for claim in claim_all(store, register(store))] == [suspect.id]
    lapse(worker)
    assert store.get("app", suspect.id).error.code == "worker_crashed"


def test_crashes_on_one_machine_fail_no_job_while_another_could_try(store, lapse):
    job = submit(store)
    for _ in range(5):
        broken, sound = register(store, "broken"), register(store, "sound")
        assert len(claim_all(store, broken)) == 1
        lapse(broken)

    assert [claim.alone for claim in claim_all(store, sound)] == [True]
    register(store, "broken")
    lapse(sound)
    assert store.get("app", job.id).error.code == "worker_crashed"


def test_a_takeover_keeps_the_words_the_progress_and_true_times(store, lapse):
    job, worker = submit(store), register(store)
    (claim,) = claim_all(store, worker)
    change = WordChange(kept=0, words=[Word(text='"é"', start=0, end=1)])
    store.fleet.renew(worker, [ProgressReport(claim, 0.5, [change])])
    assert (store.get("app", job.id).progress, store.word_changes(job.id)) == (0.5, [change])

    time.sleep(0.03)
    lapse(worker)
    (later,) = claim_all(store, register(store, "heir"))
    assert (later.job.progress, store.word_changes(job.id)) == (0.5, [change])
    assert later.job.started_at == claim.job.started_at < later.job.claimed_at
    assert later.job.default_seed == claim.job.default_seed != submit(store).default_seed
    assert later.job.queue_seconds > claim.job.queue_seconds
    assert later.job.earlier_attempt_seconds > 0.02


def test_getting_further_clears_a_long_jobs_deaths(store, lapse):
    job = submit(store, seconds=3600)
    for progress, deaths in [(0.2, 1), (0.4, 1), (0.45, 2)]:
        (claim,) = claim_all(store, worker := register(store))
        store.fleet.renew(worker, [ProgressReport(claim, progress)])
        lapse(worker)
        assert store.get("app", job.id).deaths == deaths

    clip = submit(store, priority=-1)
    (claim,) = claim_all(store, worker := register(store))
    assert claim.alone
    store.fleet.renew(worker, [ProgressReport(claim, 0.6)])
    assert [each.job.id for each in claim_all(store, worker)] == [clip.id]


def test_a_dead_worker_is_listed_until_it_is_replaced_or_forgotten(store, lapse, redis_server):
    def listed():
        return {worker.id: worker.state for worker in store.fleet.workers()}

    old, other = register(store, "old"), register(store, "other", "viet", ["vi"])
    lapse(old)
    lapse(other)
    assert listed() == {"old": "dead", "other": "dead"}

    store.fleet.renew(old.model_copy(update={"id": "new"}))
    assert listed() == {"new": "ready", "other": "dead"}

    redis_server.client.zadd("hibiki:dead", {"other": 0})
    sweep_records(store)
    assert listed() == {"new": "ready"}
    assert [model.name for model in store.fleet.models()] == ["digits", "viet"]
