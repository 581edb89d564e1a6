"""Who gets which job, and in what order."""

import random
from concurrent.futures import ThreadPoolExecutor

from hibiki_jobs.record import InputRecord
from hibiki_jobs.routing import expected_seconds
from hibiki_jobs.store.fleet import DiskRoom, ProgressReport
from hibiki_jobs.store.jobs import Backlog, JobStore
from tests.jobs.helpers import claim_all, register, submit, success


def ids(claims):
    return [claim.job.id for claim in claims]


def test_apps_take_turns_and_priority_orders_only_their_own_jobs(store):
    low = submit(store, "a", priority=-100)
    plain = submit(store, "a", source_lang="fr", seconds=500)
    urgent = submit(store, "a", priority=100, source_lang="de")
    others = [submit(store, "b", priority=-5) for _ in range(2)]

    order = [urgent, others[0], plain, others[1], low]
    assert ids(claim_all(store, register(store))) == [job.id for job in order]


def test_queue_positions_foretell_the_order_of_claims(store):
    rng = random.Random(5)
    worker = register(store, max_jobs=100)
    jobs = [
        submit(
            store,
            rng.choice("aaabbc"),
            priority=rng.randint(-1, 1),
            source_lang=rng.choice([None, "fr", "es"]),
            seconds=rng.choice([5, 500]),
        )
        for _ in range(40)
    ]
    taken = ids(store.fleet.claim(worker.id) for _ in range(4))
    waiting = store.get_many([(job.app, job.id) for job in jobs if job.id not in taken])
    waiting.sort(key=lambda job: job.queue_position)

    assert [job.queue_position for job in waiting] == list(range(1, 37))
    assert ids(claim_all(store, worker)) == [job.id for job in waiting]


def test_a_worker_takes_only_what_its_model_can_translate(store):
    jobs = {
        "none": submit(store),
        "fr": submit(store, source_lang="fr"),
        "vi": submit(store, source_lang="vi"),
        "named": submit(store, model="zero", source_lang="fr"),
    }
    french = register(store, "w1", "french", ["fr"])
    assert ids(claim_all(store, french)) == [jobs["fr"].id]
    assert ids(claim_all(store, register(store, "w2", "zero"))) == [
        jobs["none"].id,
        jobs["named"].id,
    ]
    assert store.get("app", jobs["vi"].id).queue_position == 1


def test_a_job_goes_to_one_worker_however_many_race(store):
    jobs = {submit(store).id for _ in range(60)}
    workers = [register(store, f"w{n}", max_jobs=60) for n in range(4)]
    claimed = []
    with ThreadPoolExecutor() as pool:
        while store.stats().queued.jobs:
            for claims in pool.map(lambda worker: claim_all(store, worker), workers):
                claimed += ids(claims)
    assert sorted(claimed) == sorted(jobs)


def test_a_busy_worker_leaves_a_job_to_an_idle_one_but_not_for_ever(settings, redis_server):
    patient = JobStore(settings.model_copy(update={"lease_seconds": 1000}))
    busy = register(patient, "busy")
    submit(patient)
    claim_all(patient, busy)
    register(patient, "frozen")
    job = submit(patient)

    assert claim_all(patient, busy) == []
    assert redis_server.client.llen("hibiki:inbox:frozen") == 2
    hasty = JobStore(settings.model_copy(update={"lease_seconds": 1e-9}))
    assert ids(claim_all(hasty, busy)) == [job.id]


def test_a_worker_full_of_long_files_has_room_for_a_few_short_ones(store):
    worker = register(store, max_jobs=8)
    for seconds in [500] * 10 + [5] * 10:
        submit(store, seconds=seconds)
    claims = claim_all(store, worker)
    assert [claim.job.input.duration for claim in claims] == [500] * 8 + [5] * 2

    store.fleet.finish(claims[-1], success(store, claims[-1]))
    assert [claim.job.input.duration for claim in claim_all(store, worker)] == [5]


def test_a_job_waits_for_disk_and_is_passed_over_only_where_it_could_never_fit(store):
    huge, large, small = (submit(store, seconds=seconds) for seconds in (9000, 900, 200))
    worker, capacity = register(store), huge.scratch_bytes - 1
    assert store.fleet.claim(worker.id, DiskRoom(small.scratch_bytes, capacity)) is None
    claims = iter(lambda: store.fleet.claim(worker.id, DiskRoom(capacity, capacity)), None)
    assert ids(claims) == [large.id, small.id]


def test_an_app_that_waits_for_more_disk_holds_up_no_other(store):
    worker = register(store)
    running, waiting = (submit(store, "a", seconds=9000) for _ in range(2))
    small = [submit(store, "b", seconds=200) for _ in range(2)]
    assert store.fleet.claim(worker.id).job.id == running.id
    room = DiskRoom(waiting.scratch_bytes - 1, waiting.scratch_bytes)
    assert ids(iter(lambda: store.fleet.claim(worker.id, room), None)) == [job.id for job in small]


def test_a_file_with_no_length_in_its_header_is_judged_by_its_size():
    assert expected_seconds(InputRecord(key="k", bytes=80_000)) == 10
    assert expected_seconds(InputRecord(key="k", bytes=80_000, duration=3)) == 3


def test_only_a_ready_worker_claims(store):
    submit(store)
    for state in ("draining", "unhealthy"):
        assert claim_all(store, register(store, state=state)) == []
    assert store.fleet.claim("stranger") is None


def test_stats_follow_the_queue(store):
    first = submit(store, seconds=10)
    submit(store, seconds=500)
    submit(store, "other", seconds=2.5, source_lang="vi")
    stats = store.stats()
    assert {route: backlog[:2] for route, backlog in stats.routes.items()} == {
        "default": (2, 510),
        "lang=vi": (1, 2.5),
    }
    assert stats.queued[:2] == (3, 512.5)
    assert 0 < stats.queued.oldest_age_seconds < 60

    store.cancel("app", first.id)
    worker = register(store, languages=["de", "es", "fr", "pt", "vi"])
    claims = claim_all(store, worker)
    assert (store.stats().processing, store.stats().queued) == (2, Backlog())
    store.fleet.renew(worker, [ProgressReport(claims[0])])
    assert (store.stats().processing, store.stats().queued.jobs) == (1, 1)
