"""Jobs, laid out for a terminal."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from hibiki_cli.client import Client, Job
from hibiki_cli.terminal import print_table, printable, say, time_span
from hibiki_cli.worker_watch import missing_workers


def print_jobs(jobs: Sequence[Job]) -> None:
    """Print a table, with columns for the app and the worker where those tell jobs apart."""
    if not jobs:
        say("No jobs.")
        return
    columns = {
        "Job": [job.id for job in jobs],
        "App": [job.app or "" for job in jobs],
        "Status": [_status(job) for job in jobs],
        "Worker": [job.worker or "-" for job in jobs],
        "Age": [_age(job) for job in jobs],
        "Audio": [time_span(job.input.duration) if job.input.duration else "-" for job in jobs],
        "Name": [job.input.filename or "-" for job in jobs],
    }
    if not any(job.redacted for job in jobs):
        del columns["App"]
    if not any(job.worker for job in jobs):
        del columns["Worker"]
    print_table(list(columns), zip(*columns.values(), strict=True))


def summarize(job: Job) -> str:
    return printable(f"{job.id}  {_status(job)}  {job.input.filename or ''}".rstrip())


def describe(job: Job) -> str:
    facts = [
        ("App", job.app),
        ("Created", f"{job.created_at.astimezone():%Y-%m-%d %H:%M:%S}, {_age(job)} ago"),
        ("Retry of", job.retry_of),
        ("Audio", job.input.duration and time_span(job.input.duration)),
        ("Model", job.model),
        ("Worker", job.worker),
        ("Metadata", job.metadata and json.dumps(job.metadata, ensure_ascii=False)),
        ("Error", job.error and job.error.message),
        *(("Warning", warning.message) for warning in job.warnings),
        ("Text", job.output and job.output.text),
    ]
    lines = (printable(f"  {name:<9} {value}") for name, value in facts if value)
    return "\n".join([summarize(job), *lines])


def warn_if_unserved(client: Client, jobs: Sequence[Job]) -> None:
    """Say so if one of the jobs is queued with no worker to take it."""
    waiting = {(job.model, job.input.source_lang) for job in jobs if job.status == "queued"}
    models = client.models() if waiting else []
    for warning in sorted({missing_workers(models, *wanted) or "" for wanted in waiting} - {""}):
        say(warning)


def _status(job: Job) -> str:
    if job.status == "processing":
        return f"processing {int(job.progress * 100)}%"
    if job.queue_position:
        return f"queued, number {job.queue_position}"
    return f"failed: {job.error.code}" if job.error else job.status


def _age(job: Job) -> str:
    return time_span(max((datetime.now(UTC) - job.created_at).total_seconds(), 0))
