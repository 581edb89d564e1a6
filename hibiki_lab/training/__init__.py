"""Fine-tuning and distillation. Nothing that serves a model imports this."""

import hibiki_infer.backend  # noqa: F401
