"""Every error that the API can answer with, as RFC 9457 problem documents."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any, Self

from starlette.responses import Response

from hibiki_api.schemas import FieldError, OpenAiError, ProblemDocument

MEDIA_TYPE = "application/problem+json"
RETRY_AFTER_SECONDS = {429: 5, 503: 2}

CODES: dict[str, tuple[int, str]] = {
    "malformed_request": (400, "The request or its body cannot be parsed."),
    "unauthorized": (401, "The key is missing or wrong."),
    "operator_only": (403, "The route needs an operator's key."),
    "foreign_host": (403, "With no keys, the API serves loopback only."),
    "foreign_origin": (403, "With no keys, other sites may not call the API."),
    "invalid_link": (403, "The link was changed."),
    "link_expired": (403, "The link is too old. Get the job again for a new one."),
    "not_found": (404, "There is no such thing, or it is another app's."),
    "format_not_made": (404, "The job's `outputs` did not ask for this format."),
    "method_not_allowed": (405, "The route does not take this method."),
    "request_timeout": (408, "The body stopped arriving."),
    "not_ready": (409, "The job has not ended yet."),
    "no_result": (409, "The job failed or was canceled."),
    "no_source_times": (409, "The job was run by a release that gave words no source times."),
    "not_retryable": (409, "Only a failed or canceled job can be tried again."),
    "input_missing": (409, "The recording is no longer in storage. Send it again."),
    "upload_incomplete": (409, "No file has arrived at the upload's URL."),
    "too_large": (413, "The file or the body is over the size limit."),
    "unsupported_media_type": (415, "The body's `Content-Type` is not one that the route takes."),
    "not_audio": (415, "The file is not audio or video."),
    "unsupported_audio": (415, "The audio is in a form that cannot be decoded."),
    "unsupported_video": (415, "The picture cannot be copied into the video that was asked for."),
    "range_not_satisfiable": (416, "The range starts past the end of the file."),
    "invalid_request": (422, "A field is missing, misspelt or invalid. `errors` names it."),
    "unsupported_language": (422, "No model, or not the one asked for, knows `source_lang`."),
    "unknown_model": (422, "No worker has ever served `model`."),
    "upload_not_found": (422, "The upload is unknown, expired, used or another app's."),
    "webhook_refused": (422, "`webhook_url` is not a URL that the API may call."),
    "url_refused": (422, "`url` is not a URL that the API may download."),
    "idempotency_conflict": (422, "The `Idempotency-Key` was used with other audio or fields."),
    "no_audio": (422, "The file holds no samples."),
    "no_audio_track": (422, "The video has no sound."),
    "no_video_track": (422, "`outputs` asks for a video, and the recording has no picture."),
    "damaged_audio": (422, "The file is damaged or incomplete."),
    "too_long": (422, "The recording is over the length limit."),
    "translation_failed": (422, "The model made nothing usable of the recording."),
    "queue_full": (429, "The queue, or this app's share of it, is full."),
    "too_many_uploads": (429, "This app's uploads under way have its whole share of the disk."),
    "headers_too_large": (431, "The URL and headers are over 64 KB."),
    "internal_error": (500, "A fault in the service. Its log says more."),
    "store_unavailable": (503, "Redis does not answer."),
    "storage_unavailable": (503, "Storage does not answer, or is full."),
    "shutting_down": (503, "This API process is stopping."),
}

_ANY_ROUTES_CODES = (
    "foreign_host",
    "foreign_origin",
    "headers_too_large",
    "internal_error",
    "invalid_request",
    "shutting_down",
)
# Every route that reads the store for a caller can give these.
COMMON_CODES = ("unauthorized", "store_unavailable")
AUDIO_CODES = (
    "too_large",
    "not_audio",
    "unsupported_audio",
    "no_audio",
    "no_audio_track",
    "damaged_audio",
    "too_long",
)


class Problem(Exception):
    """An error to answer with, by its code in `CODES`."""

    def __init__(
        self,
        code: str,
        detail: str | None = None,
        *,
        errors: list[FieldError] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        status, meaning = CODES[code]
        detail = detail or meaning
        super().__init__(detail)
        self.document = ProblemDocument(
            title=HTTPStatus(status).phrase,
            status=status,
            code=code,
            detail=detail,
            message=detail,
            errors=errors,
            error=OpenAiError(
                message=detail,
                type="invalid_request_error" if status < 500 else "server_error",
                code=code,
                param=errors[0].field if errors else None,
            ),
        )
        self.headers = dict(headers or {})
        if status in RETRY_AFTER_SECONDS:
            self.headers["Retry-After"] = str(RETRY_AFTER_SECONDS[status])

    @classmethod
    def in_field(cls, field: str, message: str, code: str = "invalid_request") -> Self:
        return cls(code, f"{field}: {message}", errors=[FieldError(field=field, message=message)])

    @classmethod
    def from_validation(cls, failures: Iterable[Mapping[str, Any]]) -> Self:
        errors = [
            FieldError(
                field=next(
                    (part for part in failure["loc"][::-1] if isinstance(part, str)), "body"
                ),
                message="There is no such field"
                if failure["type"] == "extra_forbidden"
                else failure["msg"].removeprefix("Value error, "),
            )
            for failure in failures
        ]
        detail = "; ".join(f"{error.field}: {error.message}" for error in errors)
        return cls("invalid_request", detail, errors=errors)

    def response(self) -> Response:
        body = self.document.model_dump_json(exclude_none=True)
        return Response(body, self.document.status, self.headers, MEDIA_TYPE)


def documented(*codes: str) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`: these codes, and those that any route can give."""
    by_status: dict[int, list[str]] = {}
    for code, (status, _) in CODES.items():
        if code in (*codes, *_ANY_ROUTES_CODES):
            by_status.setdefault(status, []).append(code)
    return {status: _describe(status, found) for status, found in by_status.items()}


def _describe(status: int, codes: list[str]) -> dict[str, Any]:
    schema = {
        "$ref": "#/components/schemas/ProblemDocument",
        "properties": {"code": {"enum": codes}},
    }
    response: dict[str, Any] = {
        "description": "\n".join(f"- `{code}`: {CODES[code][1]}" for code in codes),
        "content": {MEDIA_TYPE: {"schema": schema}},
    }
    if status in RETRY_AFTER_SECONDS:
        response["headers"] = {"Retry-After": {"required": True, "schema": {"type": "integer"}}}
    return response
