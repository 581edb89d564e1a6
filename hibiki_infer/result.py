"""A finished translation, and how it is put together from chunks."""

import io
import os
import shutil
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from threading import Event
from typing import IO, BinaryIO, Literal, cast

from hibiki_common.files import replacing
from hibiki_common.formats import (
    AUDIO_FORMATS,
    MEDIA_TYPES,
    VIDEO_FORMATS,
    FileFormat,
    format_named,
)
from hibiki_common.tokens import TokensDocument
from hibiki_common.warnings import TranslationWarning
from hibiki_common.words import Word, transcript
from hibiki_infer.audio.limits import DEFAULT_LIMITS, Limits
from hibiki_infer.audio.store import AudioStore
from hibiki_infer.errors import Canceled
from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, Samples, Tokens
from hibiki_infer.pipeline.joining import Chunk

FinishReason = Literal["eos", "no_speech", "loop", "tail_cap"]
type Original = str | os.PathLike[str] | BinaryIO

_COPY_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class Translation:
    """A recording in English: its audio, its words and tokens, and what went wrong on the way."""

    words: tuple[Word, ...] = field(repr=False)
    text_tokens: Tokens = field(repr=False)  # [frames]
    codes: Tokens = field(repr=False)  # [frames, codebooks]
    source_duration: float
    finish_reason: FinishReason
    warnings: tuple[TranslationWarning, ...]
    # By stage: audio_decode, mimi_encode, generation and mimi_decode.
    seconds: dict[str, float]
    # How many tries at a piece ran away, and how many were made after a piece's first.
    runaways: int
    retries: int
    model: str
    _store: AudioStore = field(repr=False)
    # Which of the file's audio tracks was translated, from 0.
    track: int = 0
    # What a dubbed video is made from. None unless the recording came as a path.
    _recording: Path | None = field(default=None, repr=False)
    _limits: Limits = field(default=DEFAULT_LIMITS, repr=False)

    @property
    def text(self) -> str:
        return transcript(self.words)

    @property
    def duration(self) -> float:
        return len(self.text_tokens) / FRAME_RATE

    @property
    def audio(self) -> Samples:
        """The audio as a new array, at 24 kHz: 346 MB an hour. `save` needs no such memory."""
        return self._store.read(0, len(self._store))

    def tokens(self) -> TokensDocument:
        return TokensDocument(
            frame_rate=FRAME_RATE,
            text=self.text,
            text_tokens=self.text_tokens.tolist(),
            words=list(self.words),
        )

    def tokens_document(self) -> dict[str, object]:
        """Gives `tokens()` as plain values, ready for JSON."""
        return asdict(self.tokens())

    def save(self, path: str | os.PathLike[str], *, original: Original | None = None) -> None:
        """Writes the format that `path` names, or else a WAV. It appears only once it is whole."""
        format = format_named(Path(path).name) or "wav"
        source = original or self._recording
        is_dub = format in VIDEO_FORMATS and isinstance(source, str | os.PathLike)
        if is_dub and Path(path).exists() and Path(path).samefile(cast(Path, source)):
            raise ValueError(f"The dubbed video would replace its original, {path}.")
        with replacing(path) as file:
            self.write(file, format, original=original)

    def write(
        self,
        file: IO[bytes],
        format: FileFormat,
        *,
        original: Original | None = None,
        cancel: Event | None = None,
    ) -> None:
        """Writes to a file, which stays open and need not be seekable.

        A video takes its picture from `original`, which is by default the path that was translated.
        """
        if format == "wav":
            self.write_wav(file)
            return
        with closing(self._encode(file, format, original or self._recording)) as steps:
            for _ in steps:
                if cancel and cancel.is_set():
                    raise Canceled("The translation was canceled.")

    def _encode(
        self, file: IO[bytes], format: FileFormat, original: Original | None
    ) -> Generator[None]:
        # Imported on demand, so that a program that needs only WAV never loads PyAV.
        from hibiki_infer.publishing.compact_audio import write_compact_audio
        from hibiki_infer.publishing.video import write_video

        if format in AUDIO_FORMATS:
            return write_compact_audio(self._store, file, format)
        if format not in VIDEO_FORMATS:
            raise ValueError(f"The format must be one of {', '.join(MEDIA_TYPES)}, not {format!r}.")
        if original is None:
            raise ValueError("A video needs its picture: give the recording again, as original=.")
        return write_video(
            original, self._store, self.words, file, format, self._limits, self.track
        )

    def write_wav(self, file: IO[bytes]) -> None:
        """Writes a WAV to a file, which stays open and need not be seekable."""
        with self.open_wav() as wav:
            shutil.copyfileobj(wav, file, _COPY_BYTES)

    def open_wav(self) -> BinaryIO:
        """Opens the audio as a seekable WAV, 24 kHz, mono and 16-bit, that takes no room."""
        # Imported on demand, so that a program that saves nothing never loads libsndfile.
        from hibiki_infer.audio.wav import WavReader

        return io.BufferedReader(WavReader(self._store))


@dataclass(frozen=True)
class Progress:
    """How far a translation is. Keep your first `kept_words` words, and append `new_words`."""

    fraction: float
    kept_words: int
    new_words: tuple[Word, ...]


class Draft:
    """The chunks so far. The last of them are taken back when their piece is tried again."""

    def __init__(self) -> None:
        self.store = AudioStore()
        self.words: list[Word] = []
        self.text_tokens: list[Tokens] = []
        self.codes: list[Tokens] = []
        self._frames = 0
        self._reported_words = 0
        self._reported = Progress(0, 0, ())

    def append(self, chunk: Chunk) -> None:
        self.store.append(chunk.audio)
        self._frames += len(chunk.text_tokens)
        self.words += chunk.words
        self.text_tokens.append(chunk.text_tokens)
        self.codes.append(chunk.codes)

    def rewind(self, frame: int) -> None:
        while self._frames > frame:
            self._frames -= len(self.text_tokens.pop())
            self.codes.pop()
        self.store.rewind(frame * FRAME_SAMPLES)
        while self.words and self.words[-1].start >= frame / FRAME_RATE:
            self.words.pop()
        self._reported_words = min(self._reported_words, len(self.words))

    def news(self, fraction: float) -> Progress | None:
        """Tells what changed since the last call, if anything did. The fraction never falls."""
        last, kept = self._reported, self._reported_words
        progress = Progress(max(fraction, last.fraction), kept, tuple(self.words[kept:]))
        if progress == Progress(last.fraction, last.kept_words + len(last.new_words), ()):
            return None
        self._reported, self._reported_words = progress, len(self.words)
        return progress
