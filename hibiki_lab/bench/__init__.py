"""Measures the engine on this machine."""

import hibiki_infer.backend  # noqa: F401
