"""Tells whether a recording's channels carry different speakers, or the same sound.

One source keeps much the same balance between two channels, at each frequency, however it is
delayed or coloured. With two speakers, each channel leads the other where its own is heard.
"""

from collections.abc import Iterable, Iterator
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from hibiki_common.channels import ChannelMode
from hibiki_infer.audio.activity import (
    Flags,
    as_frames,
    as_phrases,
    find_speech,
    runs,
    speech_band_levels,
)
from hibiki_infer.audio.channels import MIXED, ChannelPlan
from hibiki_infer.audio.level import is_voiced
from hibiki_infer.frames import FRAME_SAMPLES, Samples

# Every pair is compared.
MOST_COMPARED_CHANNELS = 16
# Less sound than half a second may well be a cough.
FEWEST_SPEECH_FRAMES = 6
# Three minutes of speech on every channel settle the matter.
_ENOUGH_SPEECH_FRAMES = 2_250
_STRETCH_SAMPLES = 250 * FRAME_SAMPLES

# 150 to 3,000 Hz, in bands of 50.
_BINS = slice(12, 240)
_BINS_A_BAND = 4
_BANDS = (_BINS.stop - _BINS.start) // _BINS_A_BAND
_BASS_BANDS = 2
_WINDOW = np.hanning(FRAME_SAMPLES).astype(np.float32)
_NOISE_PERCENTILE = 20
_ABOVE_NOISE = 8
# Leads are counted in whole decibels, up to this many either way.
_MOST_LEAD_DB = 100

# The two channels' leads, added up. For one source they come to about nothing.
_INDEPENDENT_DB = 10
# Channels that never fall this far quiet hold music, whose instruments lead by turns as well.
_PAUSE_DB = 20
_INDEPENDENT_OF_MUSIC_DB = 30
# Speakers who are panned, as in a stereo mix, are the same waveform on both sides.
_SAME_WAVEFORM_CORRELATION = 0.5
_CROSSTALK_MARGIN_DB = 14


def needs_listening(mode: ChannelMode, channel_count: int) -> bool:
    return mode != "mix" and 1 < channel_count <= MOST_COMPARED_CHANNELS


def stretches(blocks: Iterable[Samples | None]) -> Iterator[Samples | None]:
    """Regroups `[channels, samples]` into stretches in which speech can be told from noise.

    It yields something for every block, `None` at least, so that its caller gets a turn.
    """
    held: list[Samples] = []
    for block in blocks:
        if block is not None:
            full = sum(part.shape[1] for part in held) >= _STRETCH_SAMPLES
            if full or (held and len(block) != len(held[0])):
                yield np.concatenate(held, axis=1)
                held = []
            held.append(block)
        yield None
    if held:
        yield np.concatenate(held, axis=1)


def voiced_speech(frames: Samples) -> Flags:
    """Finds the phrases that have a pitch, as clicks and rustles have not."""
    levels = speech_band_levels(frames)
    phrases = as_phrases(find_speech(levels))
    for start, stop in runs(phrases):
        phrases[start:stop] = is_voiced(frames[start + np.argsort(-levels[start:stop])[:3]])
    return phrases


def speech_spectra(frames: Samples) -> NDArray[np.complex128]:
    return np.fft.rfft(frames * _WINDOW)[..., _BINS].astype(np.complex128)


def band_power(spectra: NDArray[np.complex128]) -> NDArray[np.float64]:
    bins = np.square(np.abs(spectra)).reshape(*spectra.shape[:-1], _BANDS, -1)
    power: NDArray[np.float64] = bins.sum(axis=-1) + 1e-12
    return power


class ChannelComparison:
    """Listens to all channels, a stretch at a time, and plans which of them make a voice."""

    def __init__(self, channel_count: int, bass_channel: int | None = None) -> None:
        self._count = channel_count
        self._bass_channel = bass_channel
        pairs = (channel_count, channel_count) if needs_listening("auto", channel_count) else (0, 0)
        self._speech_frames = np.zeros(channel_count, int)
        # For each stretch with speech, each channel's quiet level and its loud one.
        self._ranges: list[NDArray[np.float64]] = []
        # `[channel, other, band, lead]`: how much of the channel's speech leads by so many dB.
        self._leads = np.zeros((*pairs, _BANDS, 2 * _MOST_LEAD_DB + 1))
        self._cross_spectra = np.zeros((*pairs, _BANDS * _BINS_A_BAND), complex)

    def listen(self, blocks: Iterable[Samples | None]) -> Iterator[None]:
        """Takes in blocks of `[channels, samples]` until it has heard enough, a step for each."""
        for stretch in stretches(blocks):
            if stretch is not None and len(stretch) == self._count:
                self._hear(stretch)
            counts = self._speech_frames
            if (counts.max() if self._is_surround else counts.min()) >= _ENOUGH_SPEECH_FRAMES:
                return
            yield None

    @property
    def _is_surround(self) -> bool:
        """Whether to believe the layout: FFmpeg calls any three channels 2.1, and six 5.1."""
        if self._bass_channel is None or self._bass_channel >= len(self._leads):
            return False
        # Only a microphone puts speech on this channel, and nearly all of it lies above the bass.
        bands = self._leads[self._bass_channel].sum(axis=(0, 2))
        return bool(bands[_BASS_BANDS:].sum() <= bands[:_BASS_BANDS].sum() / 10)

    def _hear(self, stretch: Samples) -> None:
        frames = np.stack([as_frames(row) for row in stretch])
        speech = np.stack([voiced_speech(channel) for channel in frames])
        self._speech_frames += speech.sum(axis=1)
        if not speech.any():
            return
        self._ranges.append(
            np.percentile([speech_band_levels(f) for f in frames], [10, 90], axis=1)
        )
        spectra = speech_spectra(frames)
        power = band_power(spectra)
        noise = np.percentile(power, _NOISE_PERCENTILE, axis=1, keepdims=True)
        weights = np.maximum(power - _ABOVE_NOISE * noise, 0) * speech[..., None]
        levels = 10 * np.log10(power)
        # The other channel may hear the same a moment sooner or later.
        rivals = [nearby_max(level, before=1, after=1) for level in levels]
        offsets = np.arange(_BANDS) * self._leads.shape[-1] + _MOST_LEAD_DB
        for channel, other in permutations(range(self._count), 2):
            lead = np.rint(levels[channel] - rivals[other]).clip(-_MOST_LEAD_DB, _MOST_LEAD_DB)
            counts = self._leads[channel, other].reshape(-1)
            counts += np.bincount(
                (lead.astype(int) + offsets).ravel(), weights[channel].ravel(), len(counts)
            )
        spoken = spectra[:, speech.any(axis=0)]
        self._cross_spectra += np.einsum("afk,bfk->abk", spoken, spoken.conj())

    def plan(self, mode: ChannelMode) -> ChannelPlan:
        if mode == "separate" and self._count > 1:
            groups = [[channel] for channel in range(self._count)]
        # What surround has beside its dialogue is music and effects.
        elif self._is_surround or len(groups := sorted(self._groups())) < 2:
            return MIXED
        leaders = [group[0] for group in groups]
        crosstalk = tuple(tuple(self._crosstalk(a, b) for b in leaders) for a in leaders)
        return ChannelPlan(
            self._count,
            tuple(map(tuple, groups)),
            crosstalk if self._ranges else (),
            tuple(np.median(self._ranges, axis=0)[0, leaders].tolist()) if self._ranges else (),
        )

    def _groups(self) -> list[list[int]]:
        """Puts each channel with a louder one that carries the same speech, if there is one."""
        groups: list[list[int]] = []
        loudness = self._leads.sum(axis=(1, 2, 3))
        for channel in np.argsort(-loudness, kind="stable").tolist() if self._ranges else ():
            if self._speech_frames[channel]:
                alike = (group for group in groups if not self._differ(channel, group[0]))
                if group := next(alike, None):
                    group.append(channel)
                else:
                    groups.append([channel])
        return groups

    def _differ(self, a: int, b: int) -> bool:
        weights = np.sqrt(self._leads[a, b].sum(axis=1) * self._leads[b, a].sum(axis=1))
        if not weights.any() or self._speech_frames[[a, b]].min() < FEWEST_SPEECH_FRAMES / 2:
            return False
        leads = _quantile(self._leads[a, b], 0.5) + _quantile(self._leads[b, a], 0.5)
        floors, peaks = np.median(self._ranges, axis=0)[:, [a, b]]
        needed = _INDEPENDENT_DB if (peaks - floors).max() > _PAUSE_DB else _INDEPENDENT_OF_MUSIC_DB
        return bool(
            np.average(leads, weights=weights) >= needed
            and self._correlation(a, b) < _SAME_WAVEFORM_CORRELATION
        )

    def _correlation(self, a: int, b: int) -> float:
        """Tells how alike two waveforms are, from 0 to 1, at the delay that suits them best."""
        spectra = self._cross_spectra
        peak = np.abs(np.fft.ifft(spectra[a, b], FRAME_SAMPLES, norm="forward")).max()
        return float(peak / np.sqrt(spectra[a, a].real.sum() * spectra[b, b].real.sum()))

    def _crosstalk(self, channel: int, other: int) -> float:
        if not self._ranges or channel == other or not self._differ(channel, other):
            return -np.inf
        own, overheard = (
            float(_quantile(self._leads[pair].sum(axis=0), 0.9))
            for pair in ((channel, other), (other, channel))
        )
        return min(_CROSSTALK_MARGIN_DB - overheard, (own - overheard) / 2)


def nearby_max[T: np.generic](values: NDArray[T], before: int, after: int) -> NDArray[T]:
    """Gives each frame the largest value among itself and its neighbours, along the first axis."""
    padded = np.pad(values, [(before, after)] + [(0, 0)] * (values.ndim - 1), "edge")
    largest: NDArray[T] = np.max([padded[n:][: len(values)] for n in range(before + after + 1)], 0)
    return largest


def _quantile(leads: NDArray[np.float64], share: float) -> NDArray[np.intp]:
    totals = leads.cumsum(axis=-1)
    quantile: NDArray[np.intp] = (totals < share * totals[..., -1:]).sum(axis=-1) - _MOST_LEAD_DB
    return quantile
