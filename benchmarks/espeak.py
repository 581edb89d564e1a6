"""eSpeak NG through its library, which tells when each word starts. Its command does not."""

import ctypes
import ctypes.util

import numpy as np

from hibiki_infer.audio.resampling import resample

SYNCHRONOUS, UTF_8, BY_CHARACTER = 2, 1, 1
SPEED, PITCH = 1, 3
END_OF_EVENTS, WORD = 0, 1


class SynthEvent(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_int),
        ("message", ctypes.c_uint),
        ("text_position", ctypes.c_int),
        ("letters", ctypes.c_int),
        ("milliseconds", ctypes.c_int),
        ("sample", ctypes.c_int),
        ("user_data", ctypes.c_void_p),
        ("name", ctypes.c_char * 8),
    )


Listener = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.POINTER(SynthEvent))
library = ctypes.CDLL(ctypes.util.find_library("espeak-ng"))
RATE = library.espeak_Initialize(SYNCHRONOUS, 0, None, 0)


def speak(text, voice, speed=175, pitch=50):
    """Say `text`, and return its samples at 24 kHz and the second at which each word starts."""
    pcm, starts = bytearray(), []

    @Listener
    def listen(samples, count, events):
        pcm.extend(ctypes.string_at(samples, 2 * count))
        for event in events:
            if event.kind == END_OF_EVENTS:
                return 0
            if event.kind == WORD and event.letters:
                starts.append(event.milliseconds / 1000)
        return 0

    library.espeak_SetSynthCallback(listen)
    library.espeak_SetVoiceByName(voice.encode())
    library.espeak_SetParameter(SPEED, speed, 0)
    library.espeak_SetParameter(PITCH, pitch, 0)
    size = ctypes.c_size_t(len(text.encode()) + 1)
    library.espeak_Synth(text.encode(), size, 0, BY_CHARACTER, 0, UTF_8, None, None)
    samples = np.frombuffer(pcm, np.int16) / np.float32(2**15)
    return np.concatenate(list(resample(iter([samples]), RATE))), starts
