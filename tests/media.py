"""Makes and inspects media files with FFmpeg's own programs, which share no code with ours."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import soundfile


def _run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, "-v", "error", *map(str, arguments)], capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout


def ffmpeg(*arguments):
    return _run("ffmpeg", "-nostdin", *arguments)


def ffprobe(path, *arguments):
    """Describes the file, which must be read without a complaint."""
    shown = arguments or ("-show_format", "-show_streams")
    return json.loads(_run("ffprobe", "-of", "json", *shown, path))


def film(sound, path, *, sound_at=0, picture_at=0, arguments=()):
    """Puts a small moving picture to a sound file, in the codecs that are usual for `path`."""
    seconds = soundfile.info(sound).duration
    codecs = ("libvpx", "libopus") if path.suffix == ".webm" else ("libx264", "aac")
    ffmpeg(
        *("-itsoffset", picture_at, "-f", "lavfi", "-i", f"testsrc2=s=64x48:r=10:d={seconds}"),
        *("-itsoffset", sound_at, "-i", sound, "-vsync", "passthrough"),
        *("-c:v", codecs[0], "-c:a", codecs[1], *arguments, path),
    )
    return path


def sound_of(path, track):
    """An audio track as 24 kHz mono, from the start of the file."""
    mono = ("-af", "aresample=24000:async=1:first_pts=0", "-ac", 1, "-f", "f32le")
    return np.frombuffer(ffmpeg("-i", path, "-map", f"0:a:{track}", *mono, "-"), np.float32)
