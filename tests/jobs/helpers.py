"""Jobs and workers that exist only in the store."""

from hibiki_common.languages import STANDARD_LANGUAGES
from hibiki_jobs.record import InputRecord, JobOutcome, JobRecord, Options, OutputRecord, Submission
from hibiki_jobs.routing import routes_served
from hibiki_jobs.store.fleet import Claim, WorkerInfo
from hibiki_jobs.store.jobs import JobStore


def submission(store: JobStore, app="app", seconds=5.0, webhook_url=None, **options) -> Submission:
    audio = InputRecord(key=store.ledger.reserve_input(), bytes=1000, duration=seconds)
    return Submission(app=app, input=audio, options=Options(**options), webhook_url=webhook_url)


def submit(store: JobStore, app="app", **fields) -> JobRecord:
    return store.submit(submission(store, app, **fields))


def register(store: JobStore, name="w", model="digits", languages=STANDARD_LANGUAGES, **fields):
    worker = WorkerInfo(
        id=name,
        host=name,
        version="0",
        model=model,
        languages=languages,
        routes=routes_served(model, languages),
        **fields,
    )
    store.fleet.renew(worker)
    return worker


def claim_all(store: JobStore, worker: WorkerInfo) -> list[Claim]:
    return list(iter(lambda: store.fleet.claim(worker.id), None))


def success(store: JobStore, claim: Claim) -> JobOutcome:
    output = OutputRecord(
        text="one",
        duration=1,
        source_duration=1,
        finish_reason="eos",
        audio_key=f"results/{claim.token}.wav",
        audio_bytes=1,
        tokens_key=f"results/{claim.token}.tokens.json",
        codes_key=f"results/{claim.token}.codes.json",
    )
    store.ledger.reserve(output.keys)
    return JobOutcome(output=output)
