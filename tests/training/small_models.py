"""The parity models, as training sees them."""

import mlx.core as mx
import numpy as np
from safetensors.numpy import load_file

from hibiki_infer.checkpoint.config_file import model_config, read_settings
from hibiki_infer.checkpoint.tensor_files import language_model_tensors
from hibiki_lab.training.parameters import parameters_of
from tests.engine.references import DATA


def small_model(name="zero"):
    """Its parameters, its config and Kyutai's outputs."""
    folder = DATA / "parity" / name
    config = model_config(read_settings(folder / "config.json"))
    stored = language_model_tensors([folder / "model.safetensors"])
    expected = load_file(folder / "expected.safetensors")
    return parameters_of(stored, config, mx.float32), config, expected


def random_example(config, frames, seed=0):
    shape = (frames, len(config.delays))
    return np.random.default_rng(seed).integers(config.text_vocabulary, size=shape, dtype=np.int32)
