"""Mutes what one speaker's microphone overhears of another, which would be translated twice."""

from collections.abc import Generator, Iterable

import numpy as np

from hibiki_infer.audio.activity import Flags, as_frames, least_speech_level, speech_band_levels
from hibiki_infer.audio.channels import ChannelPlan
from hibiki_infer.audio.speakers import band_power, nearby_max, speech_spectra
from hibiki_infer.frames import FRAME_SAMPLES, Samples

# A room rings on, and a telephone line echoes, for this many frames.
_ECHO_FRAMES = 4
_LEAST_OWN_SHARE = 0.25
_LEAST_LONE_SHARE = 0.45
# The soft start and end of a speaker's own word stay.
_HOLD_FRAMES = 2
_CONTEXT_SAMPLES = (_ECHO_FRAMES + _HOLD_FRAMES + 3) * FRAME_SAMPLES
# White noise whose level in the speech band is 0 dB.
_NOISE = np.random.default_rng(0).standard_normal(25 * FRAME_SAMPLES, np.float32) * 8**0.5


def without_crosstalk(blocks: Iterable[Samples], plan: ChannelPlan) -> Generator[Samples]:
    """Filters blocks of `[voices, samples]`."""
    if not np.isfinite(plan.crosstalk).any():
        yield from blocks
        return
    held, given = np.zeros((len(plan.groups), 0), np.float32), 0
    for block in blocks:
        held = np.concatenate([held, block], axis=1)
        ready = held.shape[1] // FRAME_SAMPLES * FRAME_SAMPLES - _CONTEXT_SAMPLES
        if ready > _CONTEXT_SAMPLES:
            yield _muted(held, plan)[:, given:ready]
            held, given = held[:, ready - _CONTEXT_SAMPLES :], _CONTEXT_SAMPLES
    if held.size:
        yield _muted(held, plan)[:, given:]


def _muted(voices: Samples, plan: ChannelPlan) -> Samples:
    frames = np.stack([as_frames(voice) for voice in voices])
    power = band_power(speech_spectra(frames))
    echoes = np.stack([nearby_max(bands, before=_ECHO_FRAMES, after=1) for bands in power])
    muted = voices.copy()
    for voice, floor in enumerate(plan.floors):
        shares = 10 ** (np.array(plan.crosstalk[voice]) / 10)
        is_own = power[voice] > (echoes * shares[:, None, None]).max(axis=0)
        # Band by band, since a speaker who is talked over still has some bands to themselves.
        own_share = (power[voice] * is_own).sum(axis=1) / power[voice].sum(axis=1)
        sounds = speech_band_levels(frames[voice]) > least_speech_level(floor)
        own = sounds & (own_share > _LEAST_OWN_SHARE)
        # One frame alone may be only a note at which the room resounds.
        beside_own = np.pad(own, 1)[:-2] | np.pad(own, 1)[2:]
        speaks = _held(own & (beside_own | (own_share > _LEAST_LONE_SHARE)))
        overhears = _held(sounds & ~own) & ~speaks
        if overhears.any():
            # Noise as in its pauses and not silence, beside which they would stand out as speech.
            pause = np.resize(_NOISE, voices.shape[1]) * 10 ** (floor / 20)
            pause += np.median(frames[voice].mean(axis=1))
            np.copyto(muted[voice], pause, where=np.repeat(overhears, FRAME_SAMPLES)[: len(pause)])
    return muted


def _held(flags: Flags) -> Flags:
    return nearby_max(flags, before=_HOLD_FRAMES, after=_HOLD_FRAMES)
