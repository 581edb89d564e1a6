"""Where `hibiki jobs download` puts each result."""

import os
from pathlib import Path
from typing import cast, get_args

from hibiki_api.schemas import TranscriptFormat
from hibiki_cli.client import Client
from hibiki_cli.client.calls import ResultFormat
from hibiki_cli.errors import UsageError
from hibiki_cli.terminal import say
from hibiki_common.formats import OutputFormat

_FORMATS = (*get_args(OutputFormat), "tokens", *get_args(TranscriptFormat))


class ResultSaver:
    """Saves to the one file that the user named, or else into a folder, replacing nothing there."""

    def __init__(
        self, output: str, formats: list[str] | None, jobs: int, *, overwrite: bool
    ) -> None:
        self._output = Path(output)
        self._overwrite = overwrite
        self._taken: set[str] = set()
        suffix = self._output.suffix.removeprefix(".").lower()
        self._is_folder = self._output.is_dir() or output.endswith(os.sep) or not suffix
        self._formats = [
            _checked(name) for name in formats or ["wav" if self._is_folder else suffix]
        ]
        if not self._is_folder and jobs * len(self._formats) > 1:
            raise UsageError(f"With several results, -o must be a folder, not {output}.")

    def save(self, client: Client, job_id: str) -> list[Path]:
        return [self._save(client, job_id, format) for format in self._formats]

    def _save(self, client: Client, job_id: str, format: ResultFormat) -> Path:
        path = self._output
        if self._is_folder:
            name = client.download_name(job_id, format)
            # Two jobs may have one name, and on a Mac two names may be one file.
            path /= f"{job_id}-{name}" if name.casefold() in self._taken else name
            self._taken.add(name.casefold())
            if path.exists() and not self._overwrite:
                say(f"{job_id}: kept {path}, which is there already. --overwrite replaces it.")
                return path
        path.parent.mkdir(parents=True, exist_ok=True)
        client.download(job_id, path, format)
        return path


def _checked(name: str) -> ResultFormat:
    if name not in _FORMATS:
        raise UsageError(f"A result's format is one of {', '.join(_FORMATS)}, not {name}.")
    return cast("ResultFormat", name)
