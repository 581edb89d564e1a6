"""A translation as the files and the record that the store keeps."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import SEEK_END, BytesIO
from typing import IO

from hibiki_common.formats import FileFormat
from hibiki_infer.frames import FRAME_RATE
from hibiki_infer.result import Translation
from hibiki_jobs.record import MAX_INLINE_TEXT, CodesFile, FileRecord, OutputRecord
from hibiki_jobs.store.fleet import Claim


@contextmanager
def result_files(
    claim: Claim, result: Translation, rendered: Mapping[FileFormat, IO[bytes]]
) -> Iterator[tuple[OutputRecord, dict[str, IO[bytes]]]]:
    """Open a translation's files, and give them by key, with the record that describes them.

    Keys hold the claim's token, so a worker that lost its job overwrites nobody's result.
    """
    stem, text = f"results/{claim.job.id}-{claim.token}", result.text
    codes = CodesFile.model_construct(frame_rate=FRAME_RATE, codes=result.codes.tolist())
    with result.open_wav() as wav:
        output = OutputRecord(
            text=text if len(text) <= MAX_INLINE_TEXT else None,
            duration=result.duration,
            source_duration=result.source_duration,
            finish_reason=result.finish_reason,
            audio_key=f"{stem}.wav",
            audio_bytes=wav.seek(0, SEEK_END),
            tokens_key=f"{stem}.tokens.json",
            codes_key=f"{stem}.codes.json",
            files=tuple(
                FileRecord(format=format, key=f"{stem}.{format}", bytes=file.seek(0, SEEK_END))
                for format, file in rendered.items()
            ),
        )
        files: dict[str, IO[bytes]] = {
            output.audio_key: wav,
            output.tokens_key: BytesIO(result.tokens().to_json()),
            output.codes_key: BytesIO(codes.model_dump_json().encode()),
        }
        yield output, files | {file.key: rendered[file.format] for file in output.files}
