"""What can go wrong, each with a stable `code` and a message fit to show a user."""


class HibikiError(Exception):
    code = "error"


class ModelError(HibikiError):
    """The model cannot be found, fetched or loaded."""

    code = "model_unavailable"


class ModelTooLarge(ModelError):
    """The model is sound, but this machine lacks the memory to run it."""


class DatasetError(HibikiError):
    """A set of recordings to score or train on has bad rows or files."""

    code = "invalid_dataset"


class TrainingError(HibikiError):
    code = "training_failed"


class EngineError(HibikiError):
    """This machine or its model is at fault, not the recording."""

    code = "engine_failed"


class TranslationError(HibikiError):
    """The model ran away on every piece of the recording, however often it was sampled."""

    code = "translation_failed"


class Canceled(HibikiError):
    code = "canceled"


class InputError(HibikiError):
    """The recording is at fault, so another try cannot help."""

    code = "invalid_audio"


class NotAudio(InputError):
    code = "not_audio"


class NoAudio(InputError):
    code = "no_audio"


class NoAudioTrack(InputError):
    code = "no_audio_track"


class UnsupportedAudio(InputError):
    code = "unsupported_audio"


class DamagedAudio(InputError):
    code = "damaged_audio"


class TooLong(InputError):
    code = "too_long"


class TooLarge(InputError):
    code = "too_large"


class NoVideoTrack(InputError):
    code = "no_video_track"


class UnsupportedVideo(InputError):
    code = "unsupported_video"
