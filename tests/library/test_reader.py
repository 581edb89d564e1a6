import io
import os
import socket
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile

from hibiki_infer import Limits
from hibiki_infer.audio.reader import measure, probe
from hibiki_infer.errors import DamagedAudio, InputError, NotAudio, TooLarge, TooLong
from tests.library.recordings import CLIPS, INPUTS, clip, encode, likeness, read

FORMATS = [
    ("wav", "pcm_u8", 11_025, "mono"),
    ("wav", "pcm_s24le", 96_000, "stereo"),
    ("wav", "pcm_f64le", 37_801, "mono"),
    ("wav", "pcm_alaw", 8_000, "mono"),
    ("wav", "adpcm_ms", 22_050, "stereo"),
    ("wav", "adpcm_ima_wav", 16_000, "mono"),
    ("wav", "pcm_s16le", 48_000, "hexadecagonal"),
    ("w64", "pcm_s32le", 44_100, "mono"),
    ("flac", "flac", 192_000, "7.1"),
    ("mp3", "libmp3lame", 44_100, "stereo"),
    ("adts", "aac", 32_000, "stereo"),
    ("ipod", "alac", 44_100, "stereo"),
    ("mp4", "aac", 48_000, "5.1"),
    ("mov", "pcm_s16be", 48_000, "stereo"),
    ("3gp", "aac", 16_000, "mono"),
    ("ogg", "vorbis", 44_100, "stereo"),
    ("opus", "libopus", 48_000, "mono"),
    ("webm", "libopus", 48_000, "stereo"),
    ("matroska", "ac3", 48_000, "5.1(side)"),
    ("aiff", "pcm_s16be", 22_050, "mono"),
    ("caf", "alac", 44_100, "mono"),
    ("asf", "wmav2", 44_100, "stereo"),
    ("avi", "libmp3lame", 44_100, "mono"),
    ("mpegts", "mp2", 48_000, "stereo"),
]


@pytest.mark.parametrize(("container", "codec", "rate", "layout"), FORMATS)
def test_every_format_gives_the_same_sound(container, codec, rate, layout):
    content = encode(clip(), container, codec, rate, layout)

    samples, warnings = read(content)

    assert likeness(samples, clip()) > 0.95
    assert not warnings
    assert len(samples) / 24_000 == pytest.approx(2.275, abs=0.2)
    assert measure(io.BytesIO(content), Limits()) == pytest.approx(2.275, abs=0.2)
    assert probe(io.BytesIO(content)).sample_rate == rate


@pytest.mark.parametrize(
    ("container", "subtype", "endian"),
    [("RF64", "PCM_16", "FILE"), ("WAV", "PCM_16", "BIG"), ("WAV", "GSM610", "FILE")],
)
def test_rarer_kinds_of_wav(container, subtype, endian):
    file = io.BytesIO()
    soundfile.write(file, clip(), 24_000, subtype, endian, container)

    samples, warnings = read(file.getvalue())

    assert likeness(samples, clip()) > 0.9  # GSM is that lossy
    assert not warnings


def test_a_tag_that_is_not_utf_8_does_no_harm():
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", 24_000, 1, "FLOAT", format="WAV") as wav:
        wav.title = "Reunion"
        wav.write(clip())
    before, after = file.getvalue().split(b"Reunion")

    samples, warnings = read(before + "Réunion".encode("latin-1") + after)

    assert np.array_equal(samples, clip())
    assert not warnings


def test_amr():
    frame = b"\x3c" + bytes(range(31))  # 20 ms at 12.2 kbit/s

    samples, warnings = read(b"#!AMR\n" + 100 * frame)

    assert len(samples) == 2 * 24_000
    assert not warnings


def test_24_khz_mono_is_read_sample_for_sample():
    assert np.array_equal(read((CLIPS / "long.flac").read_bytes())[0], clip("long"))


@pytest.mark.parametrize("channel", range(6))
def test_speech_in_any_one_channel_is_heard(channel):
    samples, _ = read(encode(clip(), "wav", "pcm_s16le", 48_000, "5.1", channel))

    assert likeness(samples, clip()) > 0.99


@pytest.mark.parametrize(("container", "codec"), [("adts", "aac"), ("mp3", "libmp3lame")])
@pytest.mark.parametrize("rates", [(16_000, 48_000), (44_100, 22_050)])
def test_rate_and_layout_may_change_midway(container, codec, rates):
    bare = {"write_xing": "0", "id3v2_version": "0"} if container == "mp3" else None
    first = encode(clip("fr"), container, codec, rates[0], "mono", options=bare)
    second = encode(clip("de"), container, codec, rates[1], "stereo", options=bare)

    samples, warnings = read(first + second)

    seam = len(read(first)[0])
    assert likeness(samples[:seam], clip("fr")) > 0.95
    assert likeness(samples[seam:], clip("de")) > 0.95
    assert not warnings


def test_a_gap_in_the_timestamps_is_kept_as_silence():
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as output:
        stream = output.add_stream("pcm_f32le", 24_000, layout="mono")
        for second in (0, 10):
            frame = av.AudioFrame.from_ndarray(clip()[None], "flt", "mono")
            frame.sample_rate, frame.time_base = 24_000, Fraction(1, 24_000)
            frame.pts = second * 24_000
            output.mux(stream.encode(frame))

    samples, _ = read(file.getvalue())

    assert len(samples) == pytest.approx(10 * 24_000 + len(clip()), abs=50)
    assert np.array_equal(samples[-len(clip()) :], clip())


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("aiff", "pcm_s16be"),
        ("flac", "flac"),
        ("mp3", "libmp3lame"),
        ("webm", "libopus"),
    ],
)
def test_half_a_file_is_read_with_a_warning(container, codec):
    content = encode(clip("long"), container, codec)

    samples, warnings = read(content[: len(content) // 2])

    assert 4 < len(samples) / 24_000 < 10
    assert warnings == ["cut_short"]


def test_a_wav_written_to_a_pipe_is_not_called_cut_short():
    content = bytearray((INPUTS / "size-zero-header.wav").read_bytes())
    content[4:8] = content[40:44] = (0x7FFFF000).to_bytes(4, "little")

    assert read(bytes(content))[1] == []


def test_zeros_after_a_wav_are_not_searched_to_their_end():
    class Watched(io.BytesIO):
        bytes_read = 0

        def read(self, size):
            self.bytes_read += size
            return super().read(size)

    wav = encode(clip(), "wav", "pcm_s16le", 24_000)
    file = Watched(wav + bytes(8 << 20))

    probe(file)

    assert file.bytes_read < 2 << 20
    assert np.array_equal(read(file.getvalue())[0], clip())


def test_damage_in_the_middle_is_reported_and_the_rest_keeps_its_time():
    content = bytearray(encode(clip("long"), "mp4", "aac"))
    middle = len(content) // 2
    content[middle : middle + 3000] = b"\x5a" * 3000

    samples, warnings = read(bytes(content))

    assert warnings == ["damaged_part"]
    assert likeness(samples[10 * 24_000 :], clip("long")[10 * 24_000 :]) > 0.95
    assert len(samples) == pytest.approx(len(clip("long")), abs=2000)


@pytest.mark.parametrize(
    "name", ["voice-memo.m4a", "browser.webm", "phone-mulaw.wav", "quiet.flac"]
)
def test_a_corrupted_file_is_read_or_blamed_but_never_crashes(name):
    rng, original = np.random.default_rng(1), np.fromfile(INPUTS / name, np.uint8)
    outcomes = set()
    for _ in range(40):
        content = original.copy()
        content[rng.integers(-900, 90, 8)] = rng.integers(256, size=8)
        try:
            outcomes.add(bool(np.isfinite(read(content.tobytes())[0]).all()))
        except InputError:
            outcomes.add("refused")

    assert outcomes == {True, "refused"}


def test_a_playlist_opens_neither_a_file_nor_a_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret.flac").write_bytes((CLIPS / "fr.flac").read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n"
        for name, text in [
            ("list.ffconcat", "ffconcat version 1.0\nfile secret.flac\n"),
            ("file.m3u8", hls.format("secret.flac")),
            ("url.m3u8", hls.format(url)),
        ]:
            (tmp_path / name).write_text(text)
            with pytest.raises(NotAudio):
                probe(name)
        with pytest.raises(FileNotFoundError):
            probe(url)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_limits():
    with pytest.raises(TooLarge, match="1,000"):
        probe(CLIPS / "fr.flac", Limits(max_bytes=1000))
    with pytest.raises(TooLong, match="0:00:02"):
        probe(CLIPS / "fr.flac", Limits(max_seconds=2))
    assert probe(CLIPS / "fr.flac", Limits(max_seconds=3)).duration == pytest.approx(2.275, 1e-3)


def test_a_header_that_understates_the_length_does_not_get_past_the_limit():
    content = bytearray((CLIPS / "long.flac").read_bytes())
    content[22:26] = (24_000).to_bytes(4)  # STREAMINFO's count of samples
    assert probe(io.BytesIO(content)).duration == 1

    with pytest.raises(TooLong):
        measure(io.BytesIO(content), Limits(max_seconds=10))


def test_an_infinite_sample_late_in_a_file_is_damage():
    samples = clip("long")
    samples[-100] = np.inf

    with pytest.raises(DamagedAudio):
        read(encode(samples, "wav", "pcm_f32le", 24_000))


def test_a_pipe_is_refused_by_name():
    reading, writing = os.pipe()
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe, pytest.raises(InputError, match="pipe"):
        probe(pipe)
