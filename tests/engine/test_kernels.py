"""Each kernel against its plain operations, in the shapes of Hibiki-Zero, Hibiki 2B and digits."""

from dataclasses import replace

import mlx.core as mx
import pytest

from hibiki_infer import backend
from hibiki_infer.checkpoint.loader import expand_if_room, parse_quantization
from hibiki_infer.codec.transformer import attention_config
from hibiki_infer.kernels import checks
from hibiki_infer.kernels.paged_attention import AttentionConfig
from hibiki_infer.model.config import PAGE_POSITIONS, StackConfig
from hibiki_infer.model.layer import Layer
from hibiki_lab.bench.random_model import ZERO_3B, RandomWeights

MODELS = {
    "zero": ZERO_3B,
    "2b": replace(
        ZERO_3B,
        temporal=StackConfig(dim=2560, layers=24, heads=20, kv_heads=20),
        context=1500,
        rope_base=100_000.0,
        rope_adjacent_pairs=True,
    ),
    "digits": replace(
        ZERO_3B,
        temporal=StackConfig(dim=128, layers=4, heads=4, kv_heads=2),
        depformer=StackConfig(dim=64, layers=2, heads=2, kv_heads=2),
        context=100,
    ),
}

pytestmark = pytest.mark.skipif(backend.device() == "cpu", reason="kernels need a GPU")
each_model = pytest.mark.parametrize("config", MODELS.values(), ids=MODELS)
each_half = pytest.mark.parametrize("dtype", [mx.float16, mx.bfloat16], ids=["f16", "bf16"])


@each_model
@each_half
def test_add_norm(config, dtype):
    checks.check_add_norm(dtype, config.temporal.dim)
    checks.check_add_norm(dtype, config.depformer.dim)


@each_model
@each_half
def test_step_attention(config, dtype):
    for codebooks in range(2, 17):
        checks.check_step_attention(dtype, config.depformer, codebooks)


@each_model
@each_half
def test_temporal_attention(config, dtype):
    sizes, rope = config.temporal, (config.rope_base, config.rope_adjacent_pairs)
    heads = (sizes.heads, sizes.kv_heads, sizes.head_dim)
    attention = AttentionConfig(*heads, config.context, PAGE_POSITIONS, *rope)
    checks.check_paged_attention(dtype, attention, steps=1)


@pytest.mark.parametrize("steps", [2, 50])
@pytest.mark.parametrize("dtype", [mx.float16, mx.float32], ids=["f16", "f32"])
def test_mimi_attention(dtype, steps):
    checks.check_paged_attention(dtype, attention_config(), steps)


@pytest.mark.parametrize(("vocabulary", "top_k"), [(48_000, 250), (2048, 250), (48, 25), (48, 250)])
@each_half
def test_sample(dtype, vocabulary, top_k):
    checks.check_sample(dtype, vocabulary, top_k)


@pytest.mark.skipif(backend.device() != "cuda", reason="the fused matmul is for CUDA")
@each_model
@each_half
@pytest.mark.parametrize("quantization", [None, "4bit"])
def test_fused_matmul(config, dtype, quantization):
    weights = RandomWeights(dtype, parse_quantization(quantization))
    for sizes in (config.temporal, config.depformer):
        layer = Layer(weights, "layer", sizes, ["gating"], width=3 * sizes.dim)
        layer.norm1.alpha = mx.random.uniform(0.5, 2, (sizes.dim,), dtype)
        expand_if_room(layer)
        checks.check_fused_matmul(layer)
