"""Which workers may take a job. A job has one route, and a worker serves several."""

from collections.abc import Collection

from hibiki_common.formats import video_among
from hibiki_common.languages import STANDARD_LANGUAGES
from hibiki_jobs.formats import JOB_FORMAT, format_needed, in_format
from hibiki_jobs.record import InputRecord, Options, Submission

DEFAULT_ROUTE = "default"
# No worker serves it. A job waits there until the API has downloaded its recording.
DOWNLOAD_ROUTE = in_format("download", 2)

SHORT_SECONDS = 120
# Used to guess the length of a file whose header has none: 64 kbit/s, a browser's recording.
TYPICAL_BYTES_PER_SECOND = 8_000
# A worker keeps the English as 24 kHz float32, and it may run a tenth longer than its source.
SCRATCH_BYTES_PER_SECOND = 105_600
# The most that FLAC takes, or the new sound of a video.
_OUTPUT_BYTES_PER_SECOND = 40_000


def route_of(submission: Submission) -> str:
    if submission.input.download_url:
        return DOWNLOAD_ROUTE
    return in_format(model_route(submission.options), format_needed(submission))


def model_route(options: Options) -> str:
    if options.model:
        return f"model={options.model}"
    return f"lang={options.source_lang}" if options.source_lang else DEFAULT_ROUTE


def routes_served(model: str, languages: Collection[str], *, default: bool = False) -> list[str]:
    """List a worker's routes. Only a model of all the standard languages gets the default one."""
    routes = [model_route(Options(model=model))]
    routes += [model_route(Options(source_lang=language)) for language in languages]
    if default or set(STANDARD_LANGUAGES) <= set(languages):
        routes.append(DEFAULT_ROUTE)
    return [in_format(route, number) for number in range(1, JOB_FORMAT + 1) for route in routes]


def expected_seconds(audio: InputRecord) -> float:
    return audio.bytes / TYPICAL_BYTES_PER_SECOND if audio.duration is None else audio.duration


def scratch_bytes(submission: Submission, seconds: float) -> int:
    """The temporary disk space that a worker needs for the job, if its audio lasts this long."""
    outputs, size = submission.options.outputs, submission.input.bytes
    a_second = SCRATCH_BYTES_PER_SECOND + len(outputs) * _OUTPUT_BYTES_PER_SECOND
    return size * (2 if video_among(outputs) else 1) + round(seconds * a_second)
