"""The default limits on a recording."""

GIB = 1 << 30

MAX_AUDIO_SECONDS = 10 * 3600
MAX_UPLOAD_BYTES = 2 * GIB
