"""What to tell a user whose model cannot be had, or will be too slow."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from hibiki_infer import backend
from hibiki_infer.checkpoint.sources import KYUTAI_ZERO
from hibiki_infer.errors import ModelError
from hibiki_infer.model.config import ModelConfig

logger = logging.getLogger(__name__)

_MOST_PARAMETERS_ON_A_CPU = 200_000_000
_WAYS_OUT = {
    "FOLDER": ", for a copy that is already on this machine",
    "digits": ", a tiny model that knows only digits, and the one that suits a CPU",
    KYUTAI_ZERO.partition("@")[0]: " --quantization 4bit, for Kyutai's own weights",
}


def is_too_slow_here(config: ModelConfig) -> bool:
    """Whether there is no GPU, and the model is too large to be of use without one."""
    # A transformer layer has about 12 dim² parameters.
    parameters = 12 * config.temporal.layers * config.temporal.dim**2
    return backend.device() == "cpu" and parameters > _MOST_PARAMETERS_ON_A_CPU


def warn_if_too_slow(model: str, config: ModelConfig) -> None:
    if is_too_slow_here(config):
        logger.warning(
            "There is no GPU here, and a CPU is too slow for %s, whose weights take gigabytes. "
            "To try things out, stop now and use --model digits.",
            model,
        )


@contextmanager
def naming_ways_out(model: str) -> Iterator[None]:
    """Add to a `ModelError` what the user can try in place of `model`."""
    try:
        yield
    except ModelError as error:
        ways = [f"--model {other}{rest}" for other, rest in _WAYS_OUT.items() if other != model]
        raise type(error)("\n  ".join([f"{error}\nYou can try:", *ways])) from error
