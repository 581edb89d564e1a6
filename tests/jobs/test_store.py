"""Submitting, reading and removing jobs."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from hibiki_jobs.errors import (
    IdempotencyConflict,
    QueueFull,
    StoreFault,
    StoreUnavailable,
    UploadNotFound,
)
from hibiki_jobs.record import WebhookRecord
from hibiki_jobs.store.jobs import Attachment, Idempotency, JobStore
from hibiki_jobs.store.poller import Poller
from hibiki_jobs.store.watcher import Watcher
from hibiki_jobs.sweeper import sweep_records
from tests.jobs.helpers import claim_all, register, submission, submit, success
from tests.servers import wait_for


def test_a_record_has_a_version_and_keeps_what_it_was_given(store, redis_server):
    metadata = {"empty": [], "nothing": None, "big": 2**63 + 1, "text": 'a"\n\u0000😀'}
    asked = submission(store, seed=2**62 + 1).model_copy(update={"metadata": metadata})
    store.submit(asked)
    (claim,) = claim_all(store, register(store))

    assert (claim.job.metadata, claim.job.options.seed) == (metadata, 2**62 + 1)
    stored = redis_server.client.hget(f"hibiki:job:{asked.id}", "submission")
    assert json.loads(stored)["version"] == 1


def test_a_script_error_is_not_taken_for_an_outage(store, redis_server):
    redis_server.client.set("hibiki:job:broken", "not a hash")
    with pytest.raises(StoreFault, match="WRONGTYPE"):
        store.get("app", "broken")


def test_an_app_cannot_reach_another_apps_job(store):
    job = submit(store, "mine")
    assert store.get("yours", job.id) is None
    assert store.cancel("yours", job.id) is None
    assert store.delete("yours", job.id) is None
    assert store.page("yours").jobs == []
    assert store.get("mine", job.id) == job


def test_each_app_has_its_own_limit(settings):
    store = JobStore(settings.model_copy(update={"max_queued_jobs": 1}))
    submit(store, "greedy")
    with pytest.raises(QueueFull):
        submit(store, "greedy")
    submit(store, "modest")


def test_pages_go_from_newest_to_oldest_while_jobs_come_and_go(store):
    jobs = [submit(store).id for _ in range(5)]
    store.cancel("app", jobs[1])
    first = store.page("app", limit=2)
    store.delete("app", first.jobs[-1].id)
    submit(store)
    rest = store.page("app", cursor=first.next_cursor, limit=3)

    assert [job.id for job in first.jobs + rest.jobs] == jobs[::-1]
    assert rest.next_cursor is None
    assert [job.id for job in store.page("app", status="canceled").jobs] == [jobs[1]]


def test_racing_repeats_make_one_job_and_the_spare_audio_is_discarded(store):
    same = Idempotency("key", "audio")
    with ThreadPoolExecutor(8) as pool:
        jobs = set(
            pool.map(lambda _: store.submit(submission(store), idempotency=same).id, range(8))
        )
    (job,) = store.page("app").jobs
    assert jobs == {job.id}
    garbage = store.ledger.take_garbage(10, 60)
    assert len(garbage) == 7
    assert job.input.key not in garbage

    with pytest.raises(IdempotencyConflict):
        store.submit(submission(store), idempotency=Idempotency("key", "other audio"))
    assert store.find_repeat("other", same) is None
    store.delete("app", job.id)
    assert not store.made_with("app", "key")


def test_an_upload_serves_one_job_of_its_own_app(store):
    upload = store.ledger.open_upload("app", 60)
    with pytest.raises(UploadNotFound):
        store.submit(submission(store, "other"), upload_id=upload.id)
    store.submit(submission(store), upload_id=upload.id)
    with pytest.raises(UploadNotFound):
        store.submit(submission(store), upload_id=upload.id)
    assert store.ledger.take_garbage(10, 60) == [upload.key]


def test_audio_whose_reservation_ran_out_makes_no_job(settings):
    store = JobStore(settings.model_copy(update={"orphan_seconds": 0.001}))
    late = submission(store)
    store.ledger.forget(wait_for(lambda: store.ledger.take_garbage(10, 60)))
    with pytest.raises(StoreUnavailable):
        store.submit(late)
    assert store.ledger.take_garbage(10, 60) == [late.input.key]


def test_a_repeat_attaches_to_an_unfinished_job_and_one_nobody_awaits_is_canceled(
    store, redis_server
):
    def attach(fingerprint, seconds):
        return store.submit(submission(store), attachment=Attachment(fingerprint, seconds)).id

    awaited, abandoned = attach("a", -1), attach("b", -1)
    assert attach("a", -1) == awaited
    store.keep_waiting(awaited, 600)
    redis_server.client.hset("hibiki:sweeps", mapping={"last": 1e12, "unbroken_since": 0})
    sweep_records(store)

    assert [store.get("app", job).status for job in (awaited, abandoned)] == ["queued", "canceled"]
    assert attach("b", 600) != abandoned


def test_a_webhook_is_due_from_the_end_until_it_is_settled(store):
    job = submit(store, webhook_url="http://127.0.0.1/hook")
    assert store.take_due_webhooks(10, 0) == []
    store.cancel("app", job.id)
    # Its first sender dies, and the second is refused.
    for seconds in (0, 600):
        assert [due.id for due in store.take_due_webhooks(10, seconds)] == [job.id]
    assert store.take_due_webhooks(10, 600) == []
    store.record_webhook(job.id, WebhookRecord(attempts=1, response_status=500), retry_in=0)
    assert store.take_due_webhooks(10, 0)[0].webhook.attempts == 1

    store.record_webhook(job.id, WebhookRecord(status="delivered", attempts=2))
    assert store.take_due_webhooks(10, 0) == []
    assert store.get("app", job.id).webhook.status == "delivered"


def test_deleting_leaves_no_trace_of_a_job_in_any_state(store, redis_server):
    jobs = [
        store.submit(
            submission(store, webhook_url="http://127.0.0.1/hook"),
            idempotency=Idempotency(str(n), "audio"),
            attachment=Attachment(str(n), 600),
        )
        for n in range(3)
    ]
    done, _ = claim_all(store, register(store, max_jobs=2))
    store.fleet.finish(done, success(store, done))
    keys = [key for job in jobs for key in store.delete("app", job.id)]

    assert sorted(store.ledger.take_garbage(10, 60)) == sorted(keys)
    store.ledger.forget(keys)
    store.fleet.leave("w")
    lasting = {"totals", "last_turn", "waiting_audio_ms", "models", "lane_models"}
    lasting |= {"apps", "usage:app"}
    assert {key.removeprefix("hibiki:") for key in redis_server.client.keys("hibiki:*")} == lasting


def test_a_deleted_jobs_text_leaves_rediss_log_too(store, redis_server):
    def log_holds(text):
        files = (redis_server.log.parent / "appendonlydir").iterdir()
        return any(text in file.read_bytes() for file in files)

    job = submit(store, webhook_url="http://127.0.0.1/confidential")
    store.delete("app", job.id)
    assert log_holds(b"confidential")
    sweep_records(store)
    wait_for(lambda: not log_holds(b"confidential"), ignoring=(FileNotFoundError,))

    store.delete("app", submit(store).id)
    sweep_records(store)
    assert redis_server.client.info("persistence")["aof_rewrites"] == 1


def test_concurrent_polls_each_get_their_own_answer(store):
    wanted = [("app", submit(store).id) for _ in range(5)]
    wanted.insert(2, ("other", wanted[0][1]))

    async def poll():
        poller = Poller(store)
        return await asyncio.gather(*(poller.get(*each) for each in wanted))

    assert asyncio.run(poll()) == [store.get(*each) for each in wanted]


def test_a_watcher_hears_of_a_change_also_after_redis_restarts(store, settings, redis_server):
    job, watcher = submit(store), Watcher(settings)

    def subscribers():
        return redis_server.client.pubsub_numsub(f"hibiki:changed:{job.id}")[0][1]

    async def watch():
        async with watcher.running(), asyncio.timeout(90):
            with watcher.watch(job.id) as changed:
                await changed.wait()
                redis_server.kill()
                redis_server.start()
                await asyncio.to_thread(wait_for, subscribers)
                changed.clear()
                store.cancel("app", job.id)
                await changed.wait()
            await asyncio.to_thread(wait_for, lambda: not subscribers())

    asyncio.run(watch())
