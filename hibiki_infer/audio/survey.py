"""Looks through a file before it is translated: for its length, its track and its speakers."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from hibiki_common.channels import ChannelMode
from hibiki_common.warnings import TranslationWarning
from hibiki_infer.audio import parts, speakers
from hibiki_infer.audio.activity import as_frames
from hibiki_infer.audio.channels import MIXED, ChannelPlan, as_rows
from hibiki_infer.audio.container import is_aside, open_container, tracks_by_preference
from hibiki_infer.audio.decoding import NOTHING, Decoding, Gap
from hibiki_infer.audio.limits import Limits
from hibiki_infer.audio.parts import Window
from hibiki_infer.audio.resampling import convert
from hibiki_infer.errors import InputError, NoAudioTrack, TooLong, UnsupportedAudio
from hibiki_infer.frames import Samples

_PACKETS_A_STEP = 2_000

# Work that yields now and then, to show that it is not stuck, and returns its result.
type Steps[T] = Generator[None, None, T]


@dataclass(frozen=True)
class Survey:
    # The bytes of each recording in the file.
    extents: list[range]
    # From 0, among the audio tracks.
    track: int
    seconds: float
    plan: ChannelPlan
    warnings: list[TranslationWarning]

    def decoding(self, file: BinaryIO, limits: Limits) -> Decoding:
        return Decoding([Window(file, extent) for extent in self.extents], limits, self.track)


def survey(
    file: BinaryIO, limits: Limits, track: int | None, mode: ChannelMode
) -> Iterator[Survey | None]:
    """Yields `None` for each step of the work, and then the result."""
    windows = parts.split(Window.whole(file))
    others: dict[int, str | None] = {}
    if track is None:
        track, others = yield from _choose_track(windows, limits)
    else:
        check_track(windows[0], track)
    # By counting packets, as a header may be missing, guessed or untrue.
    measuring = Decoding(windows, limits, track)
    for count, _ in enumerate(measuring.frames(decode=NOTHING), 1):
        if not count % _PACKETS_A_STEP:
            yield None
    comparison = speakers.ChannelComparison(measuring.most_channels, measuring.bass_channel)
    if speakers.needs_listening(mode, measuring.most_channels):
        blocks = convert(Decoding(windows, limits, track).frames(), _comparable)
        yield from comparison.listen(None if isinstance(b, Gap) else b for b in blocks)
    plan = comparison.plan(mode)
    warnings = [_other_track(*other, track, measuring.seconds) for other in others.items()]
    yield Survey([window.extent for window in windows], track, measuring.seconds, plan, warnings)


def check_track(window: Window, track: int) -> None:
    """Raises an `InputError` unless the recording has this audio track, and it can be decoded."""
    with open_container(window) as container:
        readable, count = tracks_by_preference(container), len(container.streams.audio)
    if not 0 <= track < count:
        raise NoAudioTrack(
            f"The file has no audio track {track}: it has {count}, and they are counted from 0."
        )
    if track not in readable:
        raise UnsupportedAudio(f"Audio track {track} is in a codec that is not supported.")


def _comparable(samples: Samples) -> Samples:
    return as_rows(samples)[: speakers.MOST_COMPARED_CHANNELS]


def _choose_track(
    windows: Sequence[Window], limits: Limits
) -> Steps[tuple[int, dict[int, str | None]]]:
    """Finds the best track that holds speech, and the others that do, with their languages."""
    try:
        with open_container(windows[0]) as container:
            streams, tracks = container.streams.audio, tracks_by_preference(container)
            asides = {track for track in tracks if is_aside(streams[track])}
            languages = [stream.language for stream in streams]
    except InputError:
        # A later recording in the file may be sound. If none is, measuring says why.
        return 0, {}
    spoken: list[int] = []
    for track in tracks if len(tracks) > 1 else ():
        if spoken and track in asides:
            break
        if (yield from _holds_speech(Decoding(windows, limits, track))):
            spoken.append(track)
    chosen, *others = spoken or tracks[:1]
    return chosen, {track: languages[track] for track in others}


def _holds_speech(decoding: Decoding) -> Steps[bool]:
    speech_frames = 0
    blocks = convert(decoding.frames(), MIXED.voices)
    try:
        for stretch in speakers.stretches(None if isinstance(b, Gap) else b for b in blocks):
            yield None
            if stretch is not None:
                speech_frames += int(speakers.voiced_speech(as_frames(stretch[0])).sum())
            if speech_frames >= speakers.FEWEST_SPEECH_FRAMES:
                return True
    except TooLong:
        raise
    except InputError:
        pass
    return False


def _other_track(
    track: int, language: str | None, chosen: int, seconds: float
) -> TranslationWarning:
    name = (
        f"{track} ({language})" if language and language.isalpha() and language != "und" else track
    )
    message = (
        f"Audio track {name} also holds speech. Only track {chosen} was translated: "
        f"for the other, ask for track {track}."
    )
    return TranslationWarning("other_track", message, 0, seconds)
