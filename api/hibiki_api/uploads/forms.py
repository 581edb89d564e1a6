"""What callers send to open an upload, and to fill it."""

from pydantic import Field

from hibiki_api.http.fields import File, StrictForm


class UploadFields(StrictForm):
    size: int | None = Field(
        default=None, gt=0, description="The most bytes that the URL is to accept."
    )


class UploadForm(StrictForm):
    file: File
