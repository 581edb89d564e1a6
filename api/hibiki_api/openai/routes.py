"""OpenAI's translation route, on the same queue."""

from contextlib import aclosing, suppress

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from hibiki_api.auth.dependencies import App
from hibiki_api.components import Injected
from hibiki_api.http import bodies
from hibiki_api.http.problems import AUDIO_CODES, COMMON_CODES, Problem, documented
from hibiki_api.http.urls import BaseUrl
from hibiki_api.jobs.forms import JobFields
from hibiki_api.jobs.intake import Intake, JobRequest
from hibiki_api.jobs.tracking import JobTracker
from hibiki_api.openai.forms import TranslationForm
from hibiki_api.openai.retries import sparing_earlier_tries
from hibiki_api.results.reading import ResultReader
from hibiki_api.results.transcripts import MEDIA_TYPES, render
from hibiki_common.tokens import TokensDocument
from hibiki_common.warnings import TranslationWarning
from hibiki_infer.subtitles import cues
from hibiki_jobs.errors import StoreUnavailable
from hibiki_jobs.record import JobRecord, OutputRecord
from hibiki_jobs.store.jobs import JobStore

router = APIRouter(tags=["OpenAI"])

_RECORDINGS_FAULT = (*AUDIO_CODES, "translation_failed")


class PlainTranslation(BaseModel):
    text: str


class Segment(BaseModel):
    id: int
    start: float = Field(description="Seconds into the English audio.")
    end: float
    text: str


class VerboseTranslation(PlainTranslation):
    task: str = "translate"
    language: str = "english"
    duration: float = Field(description="Seconds of the source.")
    segments: list[Segment]
    warnings: list[TranslationWarning]


@router.post(
    "/v1/audio/translations",
    response_model=VerboseTranslation | PlainTranslation,
    openapi_extra=bodies.described(multipart=TranslationForm),
    responses={
        200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}},
        **documented(
            *COMMON_CODES,
            *bodies.CODES,
            *_RECORDINGS_FAULT,
            "no_result",
            "not_found",
            "queue_full",
            "storage_unavailable",
            "unsupported_language",
        ),
    },
)
async def create_translation(
    request: Request,
    app: App,
    base_url: BaseUrl,
    store: Injected[JobStore],
    intake: Injected[Intake],
    tracker: Injected[JobTracker],
    results: Injected[ResultReader],
) -> Response:
    """Waits for the English text. `Location` names the job, which also has the speech.

    A repeat joins the identical unfinished job, and a job that nobody waits for is canceled.
    """
    await run_in_threadpool(store.check_room, app)
    async with (
        sparing_earlier_tries(request, app, store),
        bodies.parsed(request, TranslationForm, store.settings.max_upload_bytes) as form,
    ):
        ours = {model.name for model in await run_in_threadpool(store.fleet.models)}
        fields = JobFields(
            model=form.model if form.model in ours else None,
            source_lang=form.language,
            track=form.track,
            channels=form.channels,
            greedy=None if form.temperature is None else form.temperature == 0,
            temperature=form.temperature or None,
        )
        asked = JobRequest(app, fields, base_url, language_field="language")
        job, _ = await intake.accept_file(asked, form.file, attach=True)
    request.state.job_id = job.id

    try:
        job = await _wait(request, job, tracker, store)
        output = _output(job)
    except Problem as problem:
        if problem.document.code != "shutting_down":
            # OpenAI's client would answer a 409 by starting the job all over again.
            problem.headers["X-Should-Retry"] = "false"
        raise
    response = await run_in_threadpool(_answer, form, job, await results.tokens(output))
    response.headers["Location"] = f"{request.base_url.path}v1/jobs/{job.id}"
    return response


async def _wait(
    request: Request, job: JobRecord, tracker: JobTracker, store: JobStore
) -> JobRecord:
    """Waits for the job's end, and puts off its cancellation while the caller is there."""
    async with aclosing(tracker.follow(job)) as updates:
        async for job in updates:
            if job.ended or await request.is_disconnected():
                break
            with suppress(StoreUnavailable):
                seconds = store.settings.lease_seconds
                await run_in_threadpool(store.keep_waiting, job.id, seconds)
    return job


def _output(job: JobRecord) -> OutputRecord:
    if job.output:
        return job.output
    if not job.ended:
        raise Problem("shutting_down")
    if job.error and job.error.code in _RECORDINGS_FAULT:
        raise Problem(job.error.code, job.error.message)
    raise Problem("no_result", job.error.message if job.error else "The job was canceled.")


def _answer(form: TranslationForm, job: JobRecord, tokens: TokensDocument) -> Response:
    match form.response_format:
        case "json":
            document = PlainTranslation(text=tokens.text)
        case "verbose_json":
            segments = [
                Segment(id=index, start=cue.start, end=cue.end, text=cue.text.replace("\n", " "))
                for index, cue in enumerate(cues(tokens.words))
            ]
            document = VerboseTranslation(
                text=tokens.text,
                duration=_output(job).source_duration,
                segments=segments,
                warnings=list(job.warnings),
            )
        case "text":
            return Response(render(tokens, "txt"), media_type=MEDIA_TYPES["txt"])
        case subtitles:
            return Response(render(tokens, subtitles), media_type=MEDIA_TYPES[subtitles])
    return Response(document.model_dump_json(), media_type="application/json")
