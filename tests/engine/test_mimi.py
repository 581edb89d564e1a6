import mlx.core as mx
import numpy as np
import pytest

from hibiki_infer import backend
from hibiki_infer.checkpoint import layouts
from hibiki_infer.checkpoint.loader import load_mimi
from hibiki_infer.checkpoint.stored_weights import StoredWeights
from hibiki_infer.checkpoint.tensor_files import mimi_tensors
from hibiki_infer.codec.mimi import Mimi
from hibiki_infer.codec.streams import MimiStreams
from hibiki_infer.frames import FRAME_SAMPLES, frames_in
from hibiki_infer.model.weights import tensors_of
from tests.engine.references import EXPECTED, TEXTS, clip
from tests.engine.rows import in_blocks


@pytest.fixture(scope="module")
def mimi(mimi_files):
    return load_mimi(mimi_files["kyutai"], 16, 16)


def encode(mimi, name, block_frames):
    samples = clip(name)
    samples = np.pad(samples, (0, frames_in(len(samples)) * FRAME_SAMPLES - len(samples)))
    return in_blocks(mimi.encoder, samples, block_frames)


def test_both_namings_give_the_very_same_codec(mimi, mimi_files):
    other = load_mimi(mimi_files["transformers"], 16, 16)
    pairs = list(zip(tensors_of(mimi), tensors_of(other), strict=True))
    assert len(pairs) > 150
    assert all(mx.array_equal(one, two) for (_, one), (_, two) in pairs)


@pytest.mark.parametrize(
    ("names", "block_frames"), [(TEXTS, 25), (["es"], 1), (["de"], 7), (["long"], 1000)]
)
def test_codes_match_for_any_block_size(mimi, names, block_frames):
    codes = np.concatenate([encode(mimi, name, block_frames) for name in names])
    expected = np.concatenate([EXPECTED[f"{name}.codes"] for name in names])
    assert codes.shape == expected.shape
    print(f"{(codes == expected).mean():.2%} of the codes")
    assert (codes == expected).mean() >= 0.995


def decoder_in(dtype, path):
    tensors = mimi_tensors(path)
    return Mimi(StoredWeights(tensors, layouts.kyutai(tensors), mx.float32), 16, 16, dtype).decoder


@pytest.mark.parametrize("block_frames", [9, 1000])
def test_decoding_matches_past_the_attention_window(mimi_files, block_frames):
    audio = in_blocks(
        decoder_in(mx.float32, mimi_files["kyutai"]), EXPECTED["long.codes"], block_frames
    )
    error = np.abs(audio[-48000:] - EXPECTED["long.decoded_tail"]).max()
    print(f"largest error {error:.1e}")
    assert error < 1e-4


def test_the_decoder_in_16_bits_stays_40_db_from_the_one_in_32(mimi_files):
    # A CPU is very slow in 16 bits.
    codes = EXPECTED["long.codes"][: 12 if backend.device() == "cpu" else None]
    exact, half = (
        in_blocks(decoder_in(dtype, mimi_files["kyutai"]), codes, 25)
        for dtype in (mx.float32, mx.float16)
    )
    decibels = 20 * np.log10(np.linalg.norm(exact) / np.linalg.norm(half - exact))
    print(f"{decibels:.1f} dB")
    assert decibels > 40


def test_streams_at_different_positions_share_a_batch_and_a_slot_starts_afresh(mimi_files):
    decoder, codes = decoder_in(mx.float32, mimi_files["kyutai"]), EXPECTED["es.codes"][:4]
    streams = MimiStreams(decoder)
    streams(np.stack([EXPECTED["de.codes"][9:11], codes[:2]]), [3, 1], [0, 0])
    together = streams(codes.reshape(2, 2, -1), [3, 1], [0, 2])
    np.testing.assert_allclose(together.flatten(), in_blocks(decoder, codes, 4), atol=1e-5)
