"""Rewrites any model as a self-contained folder, one tensor at a time."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import mlx.core as mx

from hibiki_infer.checkpoint import layouts
from hibiki_infer.checkpoint.config_file import model_config
from hibiki_infer.checkpoint.inventory import Inventory
from hibiki_infer.checkpoint.loader import half_precision, load_mimi, load_tokenizer
from hibiki_infer.checkpoint.model_folder import (
    SAME_TRAITS,
    WEIGHTS_NAME,
    Traits,
    origin,
    write_companions,
    write_tensors,
)
from hibiki_infer.checkpoint.sources import model_files
from hibiki_infer.checkpoint.stored_weights import Quantization
from hibiki_infer.checkpoint.tensor_files import language_model_tensors
from hibiki_infer.errors import ModelError
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.weights import QuantizedLinear

LayoutName = Literal["kyutai", "moshi-mlx"]


def convert_model(
    model: str,
    folder: Path,
    quantization: Quantization | None,
    *,
    layout: LayoutName = "kyutai",
    base: str | None = None,
    traits: Traits = SAME_TRAITS,
) -> None:
    """Write `model` into a new folder, which appears whole or not at all."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ModelError(f"{folder} already exists: name a new or empty folder")
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Named as the published moshi-mlx files are.
    name = f"hibiki.q{quantization.bits}.safetensors" if quantization else WEIGHTS_NAME
    with (
        model_files(model, base) as files,
        TemporaryDirectory(dir=folder.parent, prefix=".hibiki-") as scratch,
    ):
        config, draft = model_config(files.settings), Path(scratch, "model")
        if layout == "moshi-mlx" and config.has_parallel_head:
            raise ModelError("The moshi-mlx layout has no place for a parallel head")
        draft.mkdir()
        load_tokenizer(files.tokenizer(), config)
        load_mimi(files.mimi(), config.source_codebooks, config.target_codebooks)
        changes = {"moshi_name": name, "converted_from": origin(model, base)}
        write_companions(draft, files, traits, changes)
        convert_weights(files.weights(), draft / name, config, quantization, layout)
        draft.replace(folder)


def convert_weights(
    sources: list[Path],
    target: Path,
    config: ModelConfig,
    quantization: Quantization | None,
    layout: LayoutName,
) -> None:
    # A GPU would wait for the disk, which macOS ends as a timeout if it is slow.
    with mx.stream(mx.cpu):
        stored = language_model_tensors(sources)
        inventory = Inventory(stored, config, half_precision(stored))
        tensors = dict(_converted(inventory, config, quantization, layout))
        del stored, inventory  # or they would keep each tensor in memory once that is read
        write_tensors(target, tensors)


def _converted(
    inventory: Inventory, config: ModelConfig, wanted: Quantization | None, layout: LayoutName
) -> Iterator[tuple[str, mx.array]]:
    for_phones = layout == "moshi-mlx"
    for name, found in inventory.found.items():
        if isinstance(found, QuantizedLinear):
            if Quantization(found.bits, found.group_size) != wanted:
                raise ModelError(
                    f"The model is already quantized, to {found.bits} bits in groups of "
                    f"{found.group_size}: for anything else, start from unquantized weights"
                )
        elif wanted and found.ndim == 2 and (for_phones or name in inventory.in_layers):
            found = wanted.apply(found)
        elif for_phones and name.endswith(".alpha"):
            found = found.flatten()
        place = layouts.moshi_mlx(config.schedule, name) if for_phones else layouts.Place(name)
        for stored in (place.name, *place.copies):
            if isinstance(found, QuantizedLinear):
                stem = stored.removesuffix("weight")
                yield stored, found.packed
                yield f"{stem}scales", found.scales
                yield f"{stem}biases", found.biases
            else:
                yield stored, found
