"""Parses multipart forms as callers really send them."""

from contextlib import aclosing

from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from hibiki_api.http.problems import Problem

_LONGEST_PATH_BYTES = 255


class _NamelessFileParser(MultiPartParser):
    """Takes the part called `file` for a file, even if a client that sent bytes gave it no name."""

    def on_headers_finished(self) -> None:
        part = self._current_part
        _, options = parse_options_header(part.content_disposition)
        if options.get(b"name") == b"file" and b"filename" not in options:
            part.content_disposition = b'form-data; name="file"; filename=""'
        super().on_headers_finished()


async def read_multipart(request: Request, *, max_fields: int, max_field_bytes: int) -> FormData:
    """Reads the form, which its caller must close."""
    async with aclosing(request.stream()) as stream:
        parser = _NamelessFileParser(
            request.headers,
            stream,
            max_files=4,
            max_fields=max_fields,
            max_part_size=max_field_bytes,
        )
        try:
            form = await parser.parse()
        except MultiPartException as error:
            raise Problem("malformed_request", error.message) from None
    return FormData([(name, await _as_meant(value)) for name, value in form.multi_items()])


async def _as_meant(value: str | UploadFile) -> str | UploadFile:
    """Gives a few bytes with no name as text: a blank field, or a path that lacks its @."""
    if isinstance(value, str) or value.filename or (value.size or 0) > _LONGEST_PATH_BYTES:
        return value
    text = (await value.read()).decode(errors="replace")
    await value.close()
    return text
