"""Two releases that share a Redis."""

from typing import Annotated

import pytest

from hibiki_jobs.formats import JOB_FORMAT, Since
from hibiki_jobs.record import InputRecord, Options, Submission
from tests.jobs.helpers import claim_all, register, submission, submit
from tests.jobs.old_release import OldRelease

# The fields that release 0.1.0 knows, and any later one that a worker never reads.
SAFE_FOR_ANY_WORKER = {
    Submission: {
        "version",
        "id",
        "app",
        "input",
        "options",
        "metadata",
        "webhook_url",
        "base_url",
        "retry_of",
    },
    InputRecord: {"key", "filename", "bytes", "duration", "url"},
    Options: {"source_lang", "model", "greedy", "seed", "temperature", "priority"},
}


class LaterOptions(Options):
    accent: Annotated[str | None, Since(JOB_FORMAT)] = None
    voice: Annotated[str | None, Since(JOB_FORMAT + 1)] = None


@pytest.fixture
def old(redis_server):
    return OldRelease(redis_server.client)


def submit_with(store, **options):
    return store.submit(submission(store).model_copy(update={"options": LaterOptions(**options)}))


@pytest.mark.parametrize("record", SAFE_FOR_ANY_WORKER)
def test_every_new_field_says_which_format_brought_it_in(record):
    for name in record.model_fields.keys() - SAFE_FOR_ANY_WORKER[record]:
        marks = [each for each in record.model_fields[name].metadata if isinstance(each, Since)]
        assert marks, f"{record.__name__}.{name} needs a `Since`: see hibiki_jobs/formats.py"
        assert 1 < marks[0].format <= JOB_FORMAT


@pytest.mark.parametrize("routing", [{}, {"source_lang": "fr"}, {"model": "digits"}])
def test_a_worker_claims_only_jobs_whose_every_field_it_knows(store, old, routing):
    future = submit_with(store, voice="alto", **routing)
    new = submit_with(store, accent="irish", **routing)
    plain = submit_with(store, **routing)

    assert old.claim_all() == [plain.id]
    assert [claim.job.id for claim in claim_all(store, register(store))] == [new.id]
    assert store.get("app", future.id).status == "queued"


def test_a_new_job_that_an_old_process_requeues_still_waits_for_a_new_worker(store, old):
    job = submit_with(store, accent="irish")
    claim_all(store, register(store, "doomed"))
    old.sweep_away("doomed")

    assert old.claim_all() == []
    assert [claim.job.id for claim in claim_all(store, register(store))] == [job.id]


def test_an_old_process_can_cancel_a_new_job(store, old):
    job, plain = submit_with(store, accent="irish"), submit(store)
    old.run("cancel", app="app", id=job.id)
    assert store.stats().queued.jobs == 1
    assert [claim.job.id for claim in claim_all(store, register(store))] == [plain.id]
