"""Builds a kernel from its body in `source/`, for Metal or for CUDA, and launches it."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import cast

import mlx.core as mx

from hibiki_infer import backend

SOURCE = Path(__file__).parent / "source"
# As many as Metal allows any kernel, however many registers it needs.
THREADS = 256

type Launch = Callable[..., list[mx.array]]


class Kernel:
    def __init__(self, name: str, inputs: str, outputs: str, headers: Sequence[str] = ()) -> None:
        """The body is `source/NAME.h`, and calls its arrays by the names given."""
        self.name, self.inputs, self.outputs = name, inputs.split(), outputs.split()
        self.headers = ("common.h", *headers)

    def __call__(
        self,
        inputs: Sequence[mx.array],
        shapes: Sequence[Sequence[int]],
        groups: int,
        *,
        threads: int = THREADS,
        dtype: mx.Dtype | None = None,
        **constants: int,
    ) -> list[mx.array]:
        """The outputs. The body's `T` is the first input's type, and by default theirs too."""
        return _build(self, threads)(
            inputs=inputs,
            output_shapes=shapes,
            output_dtypes=[dtype or inputs[0].dtype] * len(shapes),
            grid=(groups * threads, 1, 1),
            threadgroup=(threads, 1, 1),
            template=[("T", inputs[0].dtype), *constants.items()],
        )


@cache
def _build(kernel: Kernel, threads: int) -> Launch:
    device = backend.device()
    headers = [SOURCE / name for name in (f"prelude_{device}.h", *kernel.headers)]
    body, header = SOURCE / f"{kernel.name}.h", f"#define THREADS {threads}\n"
    # MLX passes a shape or an index only to a kernel whose own text names it.
    if device == "metal":
        header += "".join(path.read_text() for path in headers)
        source = "// thread_position_in_threadgroup threadgroup_position_in_grid\n"
        source += body.read_text()
    else:
        # It also hashes that text at every launch, so CUDA, which can, includes the files.
        header += "".join(f'#include "{path}"\n' for path in headers)
        shapes = sorted(set(re.findall(r"\w+_shape", body.read_text())))
        source = f'// {" ".join(shapes)}\n#include "{body}"'
    build = getattr(mx.fast, f"{device}_kernel")
    return cast(Launch, build(kernel.name, kernel.inputs, kernel.outputs, source, header))
