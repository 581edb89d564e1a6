"""The right result for each recording in tests/data/inputs, with the digits model."""

from tests.library.recordings import THE_CLIP

A, B = "three one four", "two seven eight"

# The text, and the warnings' codes.
TRANSLATED = {
    "mp3-named.wav": (THE_CLIP, []),
    "voice-memo.m4a": (THE_CLIP, []),
    "browser.webm": (THE_CLIP, []),
    "phone-mulaw.wav": (THE_CLIP, []),
    "cœur (copie).WAV": (THE_CLIP, []),
    "size-zero-header.wav": (THE_CLIP, []),
    "right-channel-only.flac": (THE_CLIP, []),
    "opposite-phase.flac": (THE_CLIP, []),
    "quiet.flac": (THE_CLIP, []),
    "video.mp4": (THE_CLIP, []),
    "long-pause.flac": (f"{THE_CLIP} two seven one eight", []),
    "cut-short.wav": (A, ["cut_short"]),
    "silence.flac": ("", ["no_speech"]),
    "call-both-talk-at-once.flac": (f"Channel 0: {A}\nChannel 1: seven eight nine", []),
    "one-speaker-two-microphones.flac": (A, []),
    "call-one-speaker-per-track.mkv": (A, ["other_track"]),
    "obs-silent-track1-mic-on-track2.mkv": (A, []),
    "audio-description-first.ts": (A, []),
    "two-recordings-joined.mp3": (f"{A} {B}", []),
    "two-recordings-joined.m4a": (f"{A} {B}", []),
    "ogg-chain-rate-changes.ogg": (f"{A} {B}", []),
    "ts-with-zero-padding-at-end.ts": (f"{B} {A}", []),
    "crashed-fragmented-cut-in-last-header.mp4": (f"{B} {A}", ["cut_short"]),
    "mic-muted-11-minutes.webm": (f"{B} {A}", []),
    "stream-rip-clock-at-11h.webm": (A, []),
    "audio-starts-5s-after-video.mkv": (A, []),
    "format-broadcast.mxf": (A, []),
}
REFUSED = {
    "empty.wav": "no_audio",
    "header-only.wav": "no_audio",
    "error-page.mp3": "not_audio",
    "unfinished.m4a": "damaged_audio",
    "video-without-sound.mp4": "no_audio_track",
    "not-a-number.wav": "damaged_audio",
    "playlist.wav": "not_audio",
    "eleven-hours-no-length.flac": "too_long",
    "sample-table-of-60-million.m4a": "damaged_audio",
}
