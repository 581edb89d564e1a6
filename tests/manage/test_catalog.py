"""Finding jobs in the store."""

import time

from hibiki_jobs.store import catalog
from hibiki_jobs.store.catalog import JobFilter
from tests.jobs.helpers import submission, submit


def tagged(store, metadata, app="app"):
    return store.submit(submission(store, app).model_copy(update={"metadata": metadata}))


def listed(store, wanted, limit=3):
    """Every page's ids."""
    pages = [store.catalog.page(wanted, limit=limit)]
    while pages[-1].next_cursor:
        assert len(pages[-1].jobs) == limit
        pages.append(store.catalog.page(wanted, pages[-1].next_cursor, limit))
    return [job.id for page in pages for job in page.jobs]


def test_filters_combine_over_pages_and_apps(store, monkeypatch):
    monkeypatch.setattr(catalog, "_JOBS_A_SEARCH", 4)
    jobs = []
    for number in range(24):
        job = tagged(store, {"third": number % 3}, app="aabc"[number % 4])
        jobs.insert(0, store.cancel(job.app, job.id) if number % 5 == 0 else job)
        time.sleep(0.002)  # Times are in milliseconds.

    for app in (None, "a", "nobody"):
        theirs = [job for job in jobs if app in (None, job.app)]
        assert listed(store, JobFilter(app)) == [job.id for job in theirs]
        between = {"created_after": jobs[22].created_at, "created_before": jobs[3].created_at}
        assert listed(store, JobFilter(app, **between)) == [j.id for j in jobs[4:22] if j in theirs]
        assert listed(store, JobFilter(app, "queued", metadata={"third": 0}, **between)) == [
            job.id
            for job in jobs[4:22]
            if job in theirs and job.status == "queued" and job.metadata == {"third": 0}
        ]
    assert listed(store, JobFilter(None, created_before=-5)) == []


def test_a_metadata_value_matches_only_itself(store):
    values = [1, 12, "1", True, None, 2**63, 2**63 + 1, 'é "%a.*\\', [1], {"a": 1, "b": 2}]
    jobs = [tagged(store, {"id": value, "inner": {"id": 1}}) for value in values]
    tagged(store, None)
    for value, job in zip([*values[:-1], {"b": 2, "a": 1}], jobs, strict=True):
        assert listed(store, JobFilter("app", metadata={"id": value})) == [job.id]


def test_backlogs_are_counted_by_app(store):
    for app in "aab":
        submit(store, app)
    store.cancel("c", submit(store, "c").id)
    assert [backlog[:3] for backlog in store.catalog.backlogs()] == [("a", 2, 0), ("b", 1, 0)]
