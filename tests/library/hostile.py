"""Small files that cost a great deal to parse, and tasks that go wrong as a decoder can."""

import os
import signal
import struct
import time
import zlib
from functools import cache


def _id3(frames: bytes) -> bytes:
    return b"ID3\3\0\0" + bytes(len(frames) >> shift & 0x7F for shift in (21, 14, 7, 0)) + frames


def _id3_frame(name: bytes, content: bytes) -> bytes:
    return name + struct.pack(">IH", len(content), 0) + content


@cache
def huge_png() -> bytes:
    """16,000 by 16,000 pixels, which are 1 GB once decoded."""

    def chunk(name: bytes, content: bytes) -> bytes:
        checksum = zlib.crc32(name + content)
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", checksum)

    # After a full flush, each run of rows deflates to the same bytes.
    packer, rows = zlib.compressobj(wbits=-15), bytes(100 * (1 + 4 * 16_000))
    pixels = b"\x78\x9c" + 160 * (packer.compress(rows) + packer.flush(zlib.Z_FULL_FLUSH))
    pixels += packer.flush() + struct.pack(">HH", 160 * len(rows) % 65_521, 1)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 16_000, 16_000, 8, 6, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def mp3_with_covers(mp3: bytes, count: int) -> bytes:
    return _id3(count * _id3_frame(b"APIC", b"\0image/png\0\3\0" + huge_png())) + mp3


def flac_with_a_cover(flac: bytes) -> bytes:
    picture = struct.pack(">II9s5II", 3, 9, b"image/png", 0, 0, 0, 0, 0, len(huge_png()))
    picture += huge_png()
    return flac[:42] + b"\6" + len(picture).to_bytes(3) + picture + flac[42:]


def mp3_with_tags(mp3: bytes, count: int) -> bytes:
    return _id3(b"".join(_id3_frame(b"TXXX", b"\0key%d\0x" % n) for n in range(count))) + mp3


def misbehave(_file, how):
    yield os.getpid()
    match how:
        case "crashes":
            os.kill(os.getpid(), signal.SIGSEGV)
        case "spins":
            sum(range(1 << 60))
        case "hangs":
            time.sleep(3600)
        case "swells":
            held = [b"x" * (8 << 20) for _ in range(64)]
            time.sleep(len(held))
        case "raises":
            raise ZeroDivisionError
        case "is killed":
            os.kill(os.getpid(), signal.SIGKILL)
    yield "done"
