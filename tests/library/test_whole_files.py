"""Files that are joined, padded, cut or holed: all their speech is read, or a warning says not."""

import io
import struct
from fractions import Fraction
from functools import cache

import av
import numpy as np
import pytest
import soundfile

from hibiki_infer import Limits
from hibiki_infer.audio.reader import probe
from hibiki_infer.audio.resampling import mono_frame
from hibiki_infer.errors import InputError, UnsupportedAudio
from tests.library.recordings import clip, encode, likeness, read
from tests.library.stand_in import say, silence
from tests.media import ffmpeg

FRAGMENTED = {"movflags": "empty_moov", "frag_duration": "500000"}
# The last column says whether a file shows that its end is missing.
KINDS = {
    "wav": ("wav", "pcm_s16le", None, True),
    "w64": ("w64", "pcm_s24le", None, True),
    "aiff": ("aiff", "pcm_s16be", None, True),
    "caf": ("caf", "pcm_s16be", None, True),
    "flac": ("flac", "flac", None, True),
    "mp3": ("mp3", "libmp3lame", None, True),
    "aac": ("adts", "aac", None, False),
    "ac3": ("ac3", "ac3", None, False),
    "m4a": ("ipod", "aac", None, True),
    "fragmented": ("mp4", "aac", FRAGMENTED, True),
    "opus": ("ogg", "libopus", None, True),
    "webm": ("webm", "libopus", None, True),
    "ts": ("mpegts", "mp2", None, False),
    "wv": ("wv", "wavpack", None, True),
}
WORDS = ([3, 30, 12, 21, 6, 36], [39, 9, 27, 0, 18, 33])


@cache
def recording(kind, number):
    container, codec, options, _ = KINDS[kind]
    layout = ("mono", "stereo")[number]
    # A faint hiss spreads the bytes evenly over the time, as in a real recording.
    samples = np.r_[silence(2), say(WORDS[number])]
    samples += np.random.default_rng(0).standard_normal(len(samples), np.float32) / 1000
    return encode(samples, container, codec, 48_000, layout, options=options)


def heard(content):
    """The numbers of the words in a file, and its warnings. A refusal counts as one."""
    try:
        samples, warnings = read(content)
    except InputError as error:
        return [], [error.code]
    loud = np.abs(samples[: len(samples) // 480 * 480]).reshape(-1, 480).max(axis=1) > 0.05
    runs = np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2) * 480
    spectra = [np.abs(np.fft.rfft(samples[a:b], 24_000)) for a, b in runs if b - a > 4_800]
    return [round((spectrum.argmax() - 125) / 6.25) for spectrum in spectra], warnings


@pytest.mark.parametrize("kind", KINDS)
def test_joining_padding_or_cutting_never_loses_speech_without_a_warning(kind):
    rng = np.random.default_rng(list(kind.encode()))
    first, second = recording(kind, 0), recording(kind, 1)
    foreign = recording(rng.choice(list(KINDS)), 1)
    zeros, junk = bytes(int(rng.integers(1, 100_000))), rng.bytes(rng.integers(1, 300))

    for content in (first + zeros, first + junk, first + b"TAG" + bytes(125)):
        assert heard(content) == (WORDS[0], [])
    assert heard(first + second) == (WORDS[0] + WORDS[1], [])
    for content in (first + zeros + second, first + junk + second, first + foreign):
        words, warnings = heard(content)
        assert warnings or words == WORDS[0] + WORDS[1]
    for share in rng.uniform(0.1, 0.8, 3):
        cut = first[: int(share * len(first))]
        words, warnings = heard(cut)
        assert words == WORDS[0][: len(words)]
        assert warnings or (not KINDS[kind][3] and len(words) >= int(6 * share) - 1)
        words, warnings = heard(cut + second)
        assert warnings or words[-6:] == WORDS[1]


@pytest.mark.parametrize("kind", ["flac", "mp3", "aac", "fragmented", "opus", "webm", "ts"])
def test_a_zeroed_block_is_reported(kind):
    container, codec, options, _ = KINDS[kind]
    content = bytearray(encode(clip("long")[:150_000], container, codec, options=options))
    start, size = len(content) // 2, len(content) // 6
    content[start : start + size] = bytes(size)

    assert {"damaged_part", "unread_part"} & set(read(bytes(content))[1])


def test_a_broadcast_of_aac_segments_with_a_tag_before_each_is_read_once():
    tag = b"ID3\4\0\0\0\0\x10\0PRIV" + bytes(2_044)

    assert heard((tag + recording("aac", 0)) * 4) == (WORDS[0] * 4, [])


def test_dsd():
    # A first-order modulator: a bit is set whenever the running sum passes a whole number.
    level = np.repeat((say([20]) + 1) / 2, 128)
    bits = np.packbits(np.diff(np.cumsum(level, dtype=float).astype(int)) > 0, bitorder="little")
    data = bits[: len(bits) // 4096 * 4096].tobytes()
    form = struct.pack("<Q6IQII", 52, 1, 0, 1, 1, 128 * 24_000, 1, 8 * len(data), 4096, 0)
    head = b"DSD " + struct.pack("<3Q", 28, 92 + len(data), 0) + b"fmt " + form

    assert heard(head + b"data" + struct.pack("<Q", 12 + len(data)) + data) == ([20], [])


def test_joined_recordings_may_count_time_differently():
    assert heard(recording("m4a", 0) + recording("mp3", 0)) == (WORDS[0] * 2, [])


def test_an_opus_that_was_never_downloaded_to_its_end_is_cut_short():
    content = encode(clip("long"), "ogg", "libopus")
    half = len(content) // 2

    assert read(content[:half] + bytes(half))[1] == ["cut_short"]


def test_room_that_was_set_aside_after_an_mp3_costs_no_memory():
    assert heard(recording("mp3", 0) + bytes(200 << 20)) == (WORDS[0], [])


def test_a_first_track_with_no_packets_does_not_fail_the_probe():
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as output:
        _, second = (output.add_stream("pcm_f32le", 24_000, layout="mono") for _ in range(2))
        output.mux(second.encode(mono_frame(say([3, 30]), 24_000)))

    assert probe(file).tracks == 2
    assert heard(file.getvalue()) == ([3, 30], [])


def with_sizes(wav, data_bytes):
    return b"RIFF%b%b%b%b" % (
        struct.pack("<I", data_bytes + 36),
        wav[8:40],
        struct.pack("<I", data_bytes),
        wav[44:],
    )


def written(samples, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, 24_000, **{"format": "WAV"} | options)
    return file.getvalue()


@pytest.mark.parametrize("declared", [2, 24_000, 2 * len(clip()) + 44])
def test_a_wav_header_that_was_written_too_early_or_counts_itself(declared):
    samples, warnings = read(with_sizes(written(clip()), declared))

    assert np.array_equal(samples, clip())
    assert not warnings


def test_chunks_after_a_wavs_samples_are_not_taken_for_more():
    cover = b"id3 " + struct.pack("<I", 50_001) + np.random.default_rng(0).bytes(50_001) + b"\0"

    samples, warnings = read(written(clip()) + cover + b"LIST\x04\0\0\0INFO")

    assert np.array_equal(samples, clip())
    assert not warnings


@pytest.mark.parametrize(("gap", "count"), [(0.1, 20), (0.015, 40), (700, 1)])
def test_gaps_of_any_length_keep_later_speech_in_its_time(gap, count):
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as output:
        stream = output.add_stream("pcm_f32le", 24_000, layout="mono")
        for index in range(count + 1):
            frame = av.AudioFrame.from_ndarray(np.ones((1, 480), np.float32), "flt", "mono")
            frame.sample_rate, frame.time_base = 24_000, Fraction(1, 24_000)
            frame.pts = round(index * (0.02 + gap) * 24_000)
            output.mux(stream.encode(frame))

    samples, warnings = read(file.getvalue())

    assert len(samples) / 24_000 == pytest.approx(count * (0.02 + gap) + 0.02, abs=0.055)
    assert (samples.sum(), warnings) == (480 * (count + 1), [])


@pytest.mark.parametrize(
    "arguments",
    [
        "-c:a dca -strict -2 -ar 48000 -f dts",
        "-c:a aac -f latm",
        "-ar 48000 -f rm",
        "-ar 48000 -f wtv",
        "-f tta",
        "-f voc",
        "-output_ts_offset 18000 -c:a libvorbis -f ogg",
        "-output_ts_offset 40000 -c:a libopus -f ogg",
        "-output_ts_offset 40000 -ar 44100 -f flv",
        "-output_ts_offset 40000 -f mpegts",
    ],
)
def test_rarer_formats_and_clocks_that_start_late(tmp_path, arguments):
    (tmp_path / "in.wav").write_bytes(written(clip()))
    ffmpeg("-i", tmp_path / "in.wav", *arguments.split(), tmp_path / "out")

    samples, warnings = read((tmp_path / "out").read_bytes(), Limits(max_seconds=5))

    assert likeness(samples, clip()) > 0.9
    assert not warnings


@pytest.mark.parametrize(("channels", "endian"), [(1, "BIG"), (65, "LITTLE")])
def test_24_bit_wavs_that_are_big_endian_or_have_many_channels(channels, endian):
    content = written(np.tile(clip()[:9_000, None], channels), subtype="PCM_24", endian=endian)

    assert np.allclose(read(content)[0], clip()[:9_000], atol=1e-5)


def test_a_wav_that_cannot_be_read_is_refused_for_its_real_cause():
    extended = struct.pack(">IHHIIHHHHIH14x", 40, 0xFFFE, 1, 24_000, 72_000, 3, 24, 22, 24, 4, 1)
    with pytest.raises(UnsupportedAudio, match="big-endian"):
        probe(io.BytesIO(b"RIFX\0\0\4\0WAVEfmt " + extended + b"data\0\0\3\0" + bytes(768)))
    with pytest.raises(UnsupportedAudio, match="512 channels"):
        probe(io.BytesIO(written(np.zeros((10, 513)))))


@pytest.mark.parametrize("start", [0.3, 0.4, 0.5, 0.6])
def test_a_zeroed_block_in_a_wma_is_reported(start):
    content = bytearray(encode(np.tile(clip(), 4), "asf", "wmav2"))
    assert read(bytes(content))[1] == []
    at, size = int(start * len(content)), len(content) // 8
    content[at : at + size] = bytes(size)
    assert read(bytes(content))[1] == ["damaged_part"]
