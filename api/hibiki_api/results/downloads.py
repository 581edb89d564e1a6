"""The headers of a download: its byte range and its file name."""

import re
import unicodedata
import zlib
from pathlib import PureWindowsPath
from urllib.parse import quote

from hibiki_api.http.problems import Problem

_RANGE = re.compile(r"bytes=(\d{0,19})-(\d{0,19})", re.ASCII)
# Of a file name's 255 bytes, this leaves room for our suffix and for those that browsers add.
_LONGEST_STEM_BYTES = 200


def requested_range(header: str | None, size: int) -> range | None:
    """The bytes that a `Range` header asks for.

    None means the whole file, which RFC 9110 allows for several ranges or a malformed one.
    """
    match = _RANGE.fullmatch(header or "")
    if match is None:
        return None
    first, last = match.groups()
    if first and (not last or int(first) <= int(last)):
        wanted = range(int(first), min(int(last) + 1, size) if last else size)
    elif last and not first:
        wanted = range(max(size - int(last), 0), size)
    else:
        return None
    if wanted.start >= wanted.stop:
        headers = {"Content-Range": f"bytes */{size}"}
        raise Problem("range_not_satisfiable", f"The file has {size} bytes.", headers=headers)
    return wanted


def content_disposition(uploaded_name: str | None, extension: str) -> str:
    """Names a download: `talk.en.wav` for `talk.m4a`, with an ASCII form for older clients."""
    stem = unicodedata.normalize("NFC", PureWindowsPath(uploaded_name or "").stem)
    stem = "".join(c if c.isprintable() and c not in '<>:"|?*%' else "_" for c in stem)
    name = f"{_shortened(stem.strip(' .-')) or 'translation'}.en.{extension}"
    unaccented = "".join(c for c in unicodedata.normalize("NFD", name) if not _is_accent(c))
    plain = re.sub(r"[^\w ().-]", "_", unaccented, flags=re.ASCII)
    return f"inline; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"


def _shortened(stem: str) -> str:
    """Cuts the middle from a name that is too long, and puts a checksum of the whole there."""
    whole = stem.encode()
    if len(whole) <= _LONGEST_STEM_BYTES:
        return stem
    mark = b"~%08x~" % zlib.crc32(whole)
    kept = (_LONGEST_STEM_BYTES - len(mark)) // 2
    return (whole[:kept] + mark + whole[-kept:]).decode(errors="ignore")


def _is_accent(character: str) -> bool:
    return unicodedata.category(character) == "Mn"
