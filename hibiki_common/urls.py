"""URLs of recordings, whose query or password may be a secret."""

from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def without_secrets(url: str) -> str:
    """The URL as it may be shown or logged: with no user, password, query or fragment."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def file_name_in(url: str) -> str | None:
    return PurePosixPath(unquote(urlsplit(url).path)).name[-255:] or None
