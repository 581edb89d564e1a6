"""Speech in; English speech, tokens and words out. Start with `Translator.from_pretrained`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hibiki_common.warnings import TranslationWarning
    from hibiki_common.words import Word
    from hibiki_infer.audio.limits import Limits
    from hibiki_infer.live.session import LiveSession
    from hibiki_infer.pipeline.joining import Chunk
    from hibiki_infer.result import Progress, Translation
    from hibiki_infer.translator import Stream, Translator
else:
    _MODULES = {
        "Chunk": "hibiki_infer.pipeline.joining",
        "Limits": "hibiki_infer.audio.limits",
        "LiveSession": "hibiki_infer.live.session",
        "Progress": "hibiki_infer.result",
        "Stream": "hibiki_infer.translator",
        "Translation": "hibiki_infer.result",
        "TranslationWarning": "hibiki_common.warnings",
        "Translator": "hibiki_infer.translator",
        "Word": "hibiki_common.words",
    }

    def __getattr__(name):
        """Imports on first use, so that `hibiki --help` does not wait for NumPy."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)


__all__ = [
    "Chunk",
    "Limits",
    "LiveSession",
    "Progress",
    "Stream",
    "Translation",
    "TranslationWarning",
    "Translator",
    "Word",
]
