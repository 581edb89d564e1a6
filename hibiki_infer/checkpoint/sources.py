"""Finds a model's files from its name: a hub id, a folder, a weights file, or `digits`."""

import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import LocalEntryNotFoundError

from hibiki_infer.checkpoint.config_file import Settings, read_settings
from hibiki_infer.errors import ModelError

KYUTAI_ZERO = "kyutai/hibiki-zero-3b-pytorch-bf16@23b3e0b41782026c81dd5283a034107b01f9e513"
DEFAULT_MODEL = "aufklarer/Hibiki-Zero-3B-MLX-4bit"
DEFAULT_BY_BITS = {4: DEFAULT_MODEL, 6: KYUTAI_ZERO, 8: "aufklarer/Hibiki-Zero-3B-MLX-8bit"}
HUB_PREFIX = "hf://"

# A bare weights file has no config in which to say how it differs from its base.
KNOWN_FINE_TUNES: dict[str, Settings] = {
    "model_step055284.safetensors": {
        "languages": {"source": ["vi"], "target": "en"},
        "max_piece_seconds": 20,
        "lm_gen_config": {"temp": 0.8, "temp_text": 0.4, "top_k": 250, "top_k_text": 250},
    }
}


@dataclass(frozen=True)
class LocalFolder:
    """A model's files on this machine."""

    path: Path

    def fetch(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise ModelError(f"The model folder {self.path} has no {name}")
        return self.path / name


@dataclass(frozen=True)
class HubRepo:
    """A model's files on the Hugging Face hub, fetched through its cache."""

    id: str
    revision: str | None

    @classmethod
    def parse(cls, name: str) -> Self:
        repo, _, revision = name.partition("@")
        return cls(repo, revision or None)

    def fetch(self, name: str) -> Path:
        try:
            # The cache first, so that a model once fetched starts at once and needs no network.
            cached = try_to_load_from_cache(self.id, name, revision=self.revision)
            if isinstance(cached, str):
                return Path(cached)
            return Path(hf_hub_download(self.id, name, revision=self.revision))
        except Exception as error:  # the hub's errors and its HTTP client's share no base
            # This one error says only "check your connection", and its cause has the reason.
            reason = isinstance(error, LocalEntryNotFoundError) and error.__cause__
            words = " ".join(str(reason or error).split())
            message = f"{self.id} is not a folder, and the hub did not give its {name}: {words}"
            raise ModelError(message) from error


@dataclass(frozen=True)
class ModelFiles:
    """A model's config, and its other files, each fetched only when it is asked for."""

    settings: Settings
    home: LocalFolder | HubRepo

    def weights(self) -> list[Path]:
        names = self.settings.get("moshi_name") or "model.safetensors"
        return [self._fetch(name) for name in ([names] if isinstance(names, str) else names)]

    def mimi(self) -> Path:
        return self._fetch(self._named("mimi_name"))

    def tokenizer(self) -> Path:
        return self._fetch(self._named("tokenizer_name"))

    def _named(self, key: str) -> str:
        if not self.settings.get(key):
            raise ModelError(f"The model's config.json has no {key!r}")
        return str(self.settings[key])

    def _fetch(self, name: str) -> Path:
        _refuse_pickle(name)
        if not name.startswith(HUB_PREFIX):
            return self.home.fetch(name)
        parts = name.removeprefix(HUB_PREFIX).split("/", 2)
        if len(parts) < 3:
            raise ModelError(f"{name} should be {HUB_PREFIX}owner/repo/file")
        return HubRepo.parse("/".join(parts[:2])).fetch(parts[2])


@contextmanager
def model_files(model: str, base: str | None = None) -> Iterator[ModelFiles]:
    """Find a model's files. A bare weights file takes the others from `base`."""
    path = Path(model).expanduser()
    on_hub = model.startswith(HUB_PREFIX)
    _refuse_pickle(model)
    if path.suffix == ".safetensors":
        if not on_hub and not path.is_file():
            raise ModelError(f"There is no weights file {model}")
        own = {"moshi_name": model if on_hub else str(path.absolute())}
        with model_files(base or _folder_that_names(path) or KYUTAI_ZERO) as files:
            known = KNOWN_FINE_TUNES.get(path.name, {})
            yield replace(files, settings=files.settings | known | own)
    elif base:
        raise ModelError(f"A base model goes with a bare .safetensors file, which {model} is not")
    elif model == "digits":
        with TemporaryDirectory() as scratch:
            yield _in_folder(_unpack_digits(Path(scratch)))
    elif path.is_dir():
        yield _in_folder(path)
    elif model.startswith((".", "/", "~")) or "/" not in model:
        raise ModelError(f"{model!r} is not a folder, a weights file, a hub id or 'digits'")
    else:
        repo = HubRepo.parse(model.removeprefix(HUB_PREFIX))
        config = repo.fetch("config.json")
        # The cache keeps a file under its commit: the other files must come from the same one.
        yield ModelFiles(read_settings(config), replace(repo, revision=config.parent.name))


def model_name(model: str) -> str:
    """What jobs and logs call a model. Where a local one lies is no part of its name."""
    path = Path(model).expanduser()
    return path.absolute().name if path.exists() else model


def _folder_that_names(weights: Path) -> str | None:
    """The folder of a weights file, if the config in that folder names the file."""
    with suppress(OSError, ModelError):
        if read_settings(weights.with_name("config.json")).get("moshi_name") == weights.name:
            return str(weights.absolute().parent)
    return None


def _unpack_digits(folder: Path) -> Path:
    archive = resources.files("hibiki_infer") / "data" / "digits.tar.xz"
    with archive.open("rb") as packed, tarfile.open(fileobj=packed) as tar:
        tar.extractall(folder, filter="data")
    return folder / "digits"


def _in_folder(path: Path) -> ModelFiles:
    folder = LocalFolder(path)
    return ModelFiles(read_settings(folder.fetch("config.json")), folder)


def _refuse_pickle(name: str) -> None:
    if name.endswith((".pt", ".pth", ".bin", ".ckpt")):
        raise ModelError(f"{name} is a pickle, which can run code: use a .safetensors file")
