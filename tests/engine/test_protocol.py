"""What a row is fed and when it ends, how memory is planned, and how tokens are drawn and spelt."""

import io

import mlx.core as mx
import numpy as np
import pytest
import sentencepiece

from hibiki_infer.engine.messages import Request, Sampling
from hibiki_infer.engine.plan import WORKING_BYTES_PER_ROW, make_plan
from hibiki_infer.engine.row import Row
from hibiki_infer.errors import ModelError
from hibiki_infer.frames import EOS, FRAME_SAMPLES, PADDING, WORD_FOLLOWS
from hibiki_infer.model.config import SamplingDefaults
from hibiki_infer.model.sampler import GREEDY_TEMPERATURE, Sampler
from hibiki_infer.tokenizer import Tokenizer, Word
from hibiki_lab.bench.random_model import ZERO_3B
from tests.engine.references import EXPECTED, TEXTS, clip
from tests.engine.rows import GREEDY, batch_of, in_blocks

PAGE_BYTES, LONGEST_PIECE_PAGES = 64 * 114_688, 19


def request(frames=1, owner=None, sampling=GREEDY):
    return Request(np.zeros(frames * FRAME_SAMPLES, np.float32), sampling, None, owner)


@pytest.fixture(scope="module")
def sources(digits):
    """Each clip's length in frames, and the reference's codes from the lead-in to the silence."""

    def encoded(samples, frames):
        padded = np.pad(samples, (0, frames * FRAME_SAMPLES - len(samples)))
        return in_blocks(digits.mimi.encoder, padded, 50)

    lead_in, found = encoded(np.zeros(0, np.float32), 2), {}
    for name in TEXTS:
        codes = EXPECTED[f"{name}.codes"][:, : digits.language_model.config.source_codebooks]
        # The reference does not record the silence after the clip.
        after = encoded(clip(name), len(EXPECTED[f"{name}.frames"]) + 1)[len(codes) :]
        found[name] = len(codes), np.concatenate([lead_in, codes, after])
    return found


def test_fed_the_reference_codes_the_model_gives_the_reference_frames(digits, sources):
    config = digits.language_model.config
    rows = {name: Row(request(frames), config, codes) for name, (frames, codes) in sources.items()}
    batch = batch_of(digits.language_model, rows.values())
    while running := [row for row in rows.values() if row.position <= row.steps]:
        batch.queue_step(running)()
    for name, row in rows.items():
        np.testing.assert_array_equal(row.output(0, row.frames + 1), EXPECTED[f"{name}.frames"])


def test_a_rows_tokens_do_not_depend_on_its_sitting_steps_out(digits, sources):
    def sampled(chance_to_step):
        config, random = digits.language_model.config, np.random.default_rng(0)
        rows = [
            Row(request(frames, sampling=Sampling(2, seed)), config, codes)
            for seed, (frames, codes) in enumerate(sources.values())
        ]
        batch, read = batch_of(digits.language_model, rows), lambda: None
        while running := [row for row in rows if row.position < 40]:
            chosen = [row for row in running if random.random() < chance_to_step]
            if chosen:
                # As in the engine, a step is read only once the next has been queued.
                read, read_earlier = batch.queue_step(random.permutation(chosen).tolist()), read
                read_earlier()
        read()
        return [row.output(0, 38) for row in rows]

    np.testing.assert_array_equal(sampled(0.4), sampled(1))


def run_saying_eos_at(config, source_frames, eos_steps):
    row = Row(request(source_frames), config, np.zeros((2, config.source_codebooks), np.int32))
    while row.steps_read < row.steps:
        token = EOS if row.steps_read in eos_steps else PADDING
        row.record(row.steps_read, np.full(config.generated_streams, token))
    return row.frames, row.ending


@pytest.mark.parametrize(
    ("source_frames", "eos_steps", "expected"),
    [
        (10, {5, 11, 12, 13}, (12, "eos")),
        (10, {11, 40}, (40, "eos")),
        (10, {11}, (112, "tail_cap")),
        (100, set(), (252, "tail_cap")),
        (900, set(), (1152, "tail_cap")),
    ],
)
def test_a_row_ends_at_the_first_eos_after_its_source_or_at_its_cap(
    digits, source_frames, eos_steps, expected
):
    assert run_saying_eos_at(digits.language_model.config, source_frames, eos_steps) == expected


def test_any_integer_is_a_seed():
    lead_in = np.zeros((2, 16), np.int32)
    seeds = (0, np.int64(1), -1, 2**63)
    rows = [Row(request(sampling=Sampling(seed=seed)), ZERO_3B, lead_in) for seed in seeds]
    assert len({row.draws.tobytes() for row in rows}) == len(seeds)


def plan_on_a_mac(gigabytes, weight_gigabytes, **options):
    sizes = {"memory_bytes": gigabytes * 2**30, "weight_bytes": int(weight_gigabytes * 1e9)}
    return make_plan(ZERO_3B, "metal", bytes_per_value=2, **sizes, **options)


def test_the_batch_follows_from_the_machines_memory():
    plan = plan_on_a_mac(16, 2.8)
    assert (plan.row_counts, plan.pages) == ((1, 2, 4, 8, 16, 32), 32 * LONGEST_PIECE_PAGES)
    for gigabytes in (8, 16):
        small = plan_on_a_mac(gigabytes, 2.8, max_rows=500)
        assert small.most_bytes <= 0.6 * gigabytes * 2**30
        held = small.pages * PAGE_BYTES + small.max_rows * WORKING_BYTES_PER_ROW
        assert 2.8e9 + small.buffer_cache_bytes + held == small.most_bytes
        assert small.max_rows > 1
        assert small.pages >= LONGEST_PIECE_PAGES
    with pytest.raises(ModelError, match="try a 4-bit model"):
        plan_on_a_mac(8, 6.7)


@pytest.mark.parametrize(
    ("temperature", "shares"), [(1, [1, 0, 4, 2]), (0.5, [1, 0, 16, 4]), (0, [0, 0, 1, 0])]
)
def test_sampling_draws_the_top_k_in_proportion(temperature, shares):
    count = 2100
    draws = [(np.arange(count) + 0.5) / count, np.full(count, temperature or GREEDY_TEMPERATURE)]
    sampler = Sampler(
        SamplingDefaults(audio_top_k=3), mx.array(np.stack([np.transpose(draws)] * 2))
    )
    tokens = sampler(1, mx.tile(mx.log(mx.array([1, 0.9, 4, 2])), (count, 1)))
    expected = count * np.array(shares) / sum(shares)
    np.testing.assert_allclose(np.bincount(np.array(tokens), minlength=4), expected, atol=1)


def test_words_are_decoded_whole_even_from_byte_pieces():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a caf is it."] * 9),
        model_writer=model,
        model_type="bpe",
        vocab_size=272,
        byte_fallback=True,
        pad_id=PADDING,
        minloglevel=2,
    )
    first, second = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode(
        ["café", "it."]
    )
    tokens = [WORD_FOLLOWS, *first, WORD_FOLLOWS, *second, *[PADDING] * 20, EOS]
    start = len(first) + 2
    assert Tokenizer(model.getvalue()).words(tokens) == [
        Word("café", 0.08, start / 12.5),
        Word("it.", start / 12.5, (start + len(second) + 6) / 12.5),
    ]
    assert Tokenizer(model.getvalue()).words([PADDING] * 3) == []
