"""Reads a `config.json`, in Kyutai's flat form or Soniqo's nested one."""

import json
from pathlib import Path
from typing import Any

from hibiki_common.languages import STANDARD_LANGUAGES
from hibiki_infer.errors import ModelError
from hibiki_infer.model.config import (
    Conditioner,
    ModelConfig,
    SamplingDefaults,
    StackConfig,
)

Settings = dict[str, Any]
"""A config in Kyutai's form."""

FORMAT_VERSION = 1
"""Of the keys that this program adds to a config."""

SONIQO_FILES = {
    "moshi_name": ["temporal.safetensors", "depformer.safetensors", "embeddings.safetensors"],
    "mimi_name": "mimi.safetensors",
    "tokenizer_name": "tokenizer_spm_48k_multi6_2.model",
}


def read_settings(path: Path) -> Settings:
    try:
        settings = dict(json.loads(path.read_bytes()))
        settings = _flatten_soniqo(settings) if "temporal" in settings else settings
        if settings.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise ValueError("it was written by a newer release of this program")
        model_config(settings)
    except KeyError as error:
        raise ModelError(f"{path} is not a Hibiki config: it has no {error}") from error
    except (ValueError, TypeError) as error:
        raise ModelError(f"{path} is not a usable Hibiki config: {error}") from error
    return settings


def _flatten_soniqo(nested: Settings) -> Settings:
    depformer = nested["depformer"]
    return {
        **nested["temporal"],
        **{f"depformer_{key}": depformer[key] for key in ("dim", "num_layers", "num_heads")},
        **{key: nested[key] for key in ("model_type", "languages") if key in nested},
        **SONIQO_FILES,
        "delays": nested["delays"],
        "dep_q": depformer["num_steps"],
        "depformer_norm": "layer_norm",
        "depformer_weights_per_step_schedule": depformer.get("weights_per_step_schedule"),
    }


def model_config(settings: Settings) -> ModelConfig:
    rope = settings.get("positional_embedding", "rope_concat")
    if rope not in ("rope", "rope_concat"):
        raise ValueError(f"positional_embedding is {rope!r}, not rope or rope_concat")
    schedule = settings.get("depformer_weights_per_step_schedule") or range(settings["dep_q"])
    if len(schedule) != settings["dep_q"] or len(settings["delays"]) != settings["n_q"] + 1:
        raise ValueError("its delays and schedule do not match n_q and dep_q")
    # Only Hibiki-Zero has these norms; the older 1B and 2B know French alone.
    is_zero = settings.get("depformer_norm") is not None
    languages = settings.get("languages", {"source": STANDARD_LANGUAGES if is_zero else ["fr"]})
    return ModelConfig(
        temporal=_stack(settings, ""),
        depformer=_stack(settings, "depformer_"),
        text_vocabulary=settings["text_card"],
        audio_vocabulary=settings["card"],
        delays=tuple(settings["delays"]),
        schedule=tuple(schedule),
        context=settings["context"],
        rope_base=float(settings["max_period"]),
        rope_adjacent_pairs=rope == "rope",
        has_codebook_norms=is_zero,
        has_parallel_head=bool(settings.get("parallel_head")),
        embedding_rank=settings.get("depformer_low_rank_embeddings"),
        conditioner=_conditioner(settings),
        sampling=_sampling(settings.get("lm_gen_config") or {}, is_zero),
        languages=tuple(languages["source"]),
        max_piece_seconds=float(settings.get("max_piece_seconds", ModelConfig.max_piece_seconds)),
    )


def _stack(settings: Settings, prefix: str) -> StackConfig:
    heads = settings[f"{prefix}num_heads"]
    kv_heads = heads // settings.get(f"{prefix}kv_repeat", 1)
    return StackConfig(settings[f"{prefix}dim"], settings[f"{prefix}num_layers"], heads, kv_heads)


def _conditioner(settings: Settings) -> Conditioner | None:
    if not settings.get("conditioners"):
        return None
    ((name, conditioner),) = settings["conditioners"].items()
    table = conditioner["lut"]
    index = table["possible_values"].index("very_good")
    return Conditioner(name, table["n_bins"] + 1, table["dim"], index)


def _sampling(given: Settings, is_zero: bool) -> SamplingDefaults:
    usual = SamplingDefaults() if is_zero else SamplingDefaults(text_temperature=0.7, text_top_k=25)
    sampling = SamplingDefaults(
        text_temperature=given.get("temp_text", usual.text_temperature),
        text_top_k=given.get("top_k_text", usual.text_top_k),
        audio_temperature=given.get("temp", usual.audio_temperature),
        audio_top_k=given.get("top_k", usual.audio_top_k),
    )
    if min(sampling.text_top_k, sampling.audio_top_k) < 1:
        raise ValueError("top_k and top_k_text must be at least 1")
    return sampling
