"""A succeeded job's audio, video, tokens and text."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse

from hibiki_api import schemas
from hibiki_api.components import Injected
from hibiki_api.http.problems import COMMON_CODES, Problem, documented
from hibiki_api.jobs.dependencies import LinkedJob
from hibiki_api.results.downloads import content_disposition, requested_range
from hibiki_api.results.reading import ResultReader
from hibiki_api.results.transcripts import MEDIA_TYPES, render
from hibiki_api.storage import AsyncStorage
from hibiki_common import formats
from hibiki_common.tokens import TokensDocument
from hibiki_jobs.record import FileRecord, JobRecord, OutputRecord

Range = Annotated[str | None, Header(alias="Range", examples=["bytes=0-1023"])]

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["Results"])

_CODES = (
    *COMMON_CODES,
    "invalid_link",
    "link_expired",
    "no_result",
    "not_found",
    "not_ready",
    "range_not_satisfiable",
    "storage_unavailable",
)


def _responses(media_types: Sequence[str], *codes: str) -> dict[int | str, dict[str, Any]]:
    content: dict[str, Any] = {media_type: {} for media_type in media_types}
    part = {"description": "The bytes in `Range`.", "content": content}
    return {200: {"content": content}, 206: part, **documented(*_CODES, *codes)}


def _media_responses(kinds: Sequence[formats.FileFormat]) -> dict[int | str, dict[str, Any]]:
    return _responses([formats.MEDIA_TYPES[kind] for kind in kinds], "format_not_made")


@router.get("/audio", response_class=Response, responses=_media_responses(formats.AUDIO_FORMATS))
async def get_audio(
    job: LinkedJob,
    storage: Injected[AsyncStorage],
    format: formats.AudioFormat = "wav",
    span: Range = None,
) -> Response:
    """The English speech, in 24 kHz mono: a 16-bit WAV, or one of the job's `outputs`."""
    key = _output(job).audio_key if format == "wav" else _file(job, format).key
    return await _stored(storage, job, key, formats.MEDIA_TYPES[format], format, span)


@router.get("/video", response_class=Response, responses=_media_responses(formats.VIDEO_FORMATS))
async def get_video(
    job: LinkedJob,
    storage: Injected[AsyncStorage],
    format: Literal[formats.VideoFormat, "video"] = "video",
    span: Range = None,
) -> Response:
    """The recording with an English voice-over and subtitles, if the job's `outputs` asked."""
    file = _file(job, format)
    return await _stored(
        storage, job, file.key, formats.MEDIA_TYPES[file.format], file.format, span
    )


@router.get("/tokens", response_model=TokensDocument, responses=_responses(["application/json"]))
async def get_tokens(
    job: LinkedJob, storage: Injected[AsyncStorage], span: Range = None
) -> Response:
    key = _output(job).tokens_key
    return await _stored(storage, job, key, "application/json", "tokens.json", span)


@router.get("/codes", response_model=schemas.Codes, responses=_responses(["application/json"]))
async def get_codes(
    job: LinkedJob, storage: Injected[AsyncStorage], span: Range = None
) -> Response:
    key = _output(job).codes_key
    return await _stored(storage, job, key, "application/json", "codes.json", span)


@router.get(
    "/transcript",
    response_model=schemas.Transcript,
    responses=_responses(list(MEDIA_TYPES.values()), "no_source_times"),
)
async def get_transcript(
    job: LinkedJob,
    results: Injected[ResultReader],
    format: schemas.TranscriptFormat = "txt",
    timeline: Annotated[
        formats.Clock, Query(description="`source` times words by the recording.")
    ] = "translation",
    span: Range = None,
) -> Response:
    body = await results.rendered(_output(job), render, format, timeline)
    extension = "txt" if format == "paragraphs" else format
    part, status, headers = _framing(job, extension, len(body), span)
    return Response(memoryview(body)[part.start : part.stop], status, headers, MEDIA_TYPES[format])


def _output(job: JobRecord) -> OutputRecord:
    if job.output is None:
        code = "no_result" if job.ended else "not_ready"
        raise Problem(code, f"There is no result: the job's status is {job.status}.")
    return job.output


def _file(job: JobRecord, wanted: formats.OutputFormat) -> FileRecord:
    for file in _output(job).files:
        if wanted == file.format or (wanted == "video" and file.format in formats.VIDEO_FORMATS):
            return file
    made = ", ".join(["wav", *(file.format for file in _output(job).files)])
    detail = f"The job has {made}, and no {wanted}. A job makes what its outputs field asks for."
    raise Problem("format_not_made", detail)


def _framing(
    job: JobRecord, extension: str, size: int, span: str | None
) -> tuple[range, int, dict[str, str]]:
    """Which bytes to send, with what status and headers."""
    part = requested_range(span, size)
    headers = {
        "Accept-Ranges": "bytes",
        "Cache-Control": "private, no-cache",
        "Content-Disposition": content_disposition(job.input.filename, extension),
        "Content-Length": str(len(part) if part else size),
        # A result never changes, so any If-Range that a client holds is still true.
        "ETag": f'"{job.id}.{extension}"',
        "X-Content-Type-Options": "nosniff",
    }
    if part is None:
        return range(size), 200, headers
    return part, 206, headers | {"Content-Range": f"bytes {part.start}-{part[-1]}/{size}"}


async def _stored(
    storage: AsyncStorage,
    job: JobRecord,
    key: str,
    media_type: str,
    extension: str,
    span: str | None,
) -> Response:
    size = await storage.run(storage.blocking.size, key)
    part, status, headers = _framing(job, extension, size, span)
    return StreamingResponse(storage.read(key, part), status, headers, media_type)
