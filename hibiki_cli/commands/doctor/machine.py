"""The doctor's checks of the GPU, the model and memory, which end in a translation."""

import re
import time
from collections.abc import Iterator

import psutil

from hibiki_cli.commands.doctor.finding import Finding
from hibiki_infer.engine.messages import ModelInfo
from hibiki_infer.errors import HibikiError
from hibiki_infer.sample import sample_clip
from hibiki_infer.translator import Translator

# What the sample clip says, in words or in figures.
SAMPLE_TRANSLATION = re.compile(r"(three|3)\W*(one|1)\W*(four|4)\W*(one|1)\W*(five|5)", re.I)
GIB = 1 << 30

NEEDS_GPU = (
    "Use Apple silicon with macOS 14 or later and an arm64 Python, outside Docker, "
    "or install mlx[cuda13] for an NVIDIA card."
)
BAD_MODEL = (
    "Fetch or convert the model again. If --model digits fails too, the machine is at fault."
)


def check_machine(
    model: str | None, base: str | None, quantization: str | None, max_rows: int | None
) -> Iterator[Finding]:
    try:
        yield _check_gpu()
    except ImportError as error:
        yield Finding("FAIL", "GPU", f"MLX does not load: {error}", NEEDS_GPU)
        return

    free_bytes, started = psutil.virtual_memory().available, time.monotonic()
    try:
        translator = Translator.from_pretrained(
            model, base=base, quantization=quantization, max_rows=max_rows
        )
    except HibikiError as error:
        fix = (
            "Check --model or HIBIKI_MODEL_ID. A hub model needs the network once, free disk "
            "and, if it is gated, HF_TOKEN. --model digits needs none of them."
        )
        # The error's later lines are its own ways out, which the fix covers.
        yield Finding("FAIL", "Model", str(error).partition("\n")[0], fix)
        return
    with translator:
        info, seconds = translator.info, time.monotonic() - started
        described = f"{info.name} ({info.precision}, from {', '.join(info.languages)})"
        yield Finding("ok", "Model", f"{described}, ready in {seconds:.1f} s")
        yield from _check_kernels(info)
        yield _check_memory(translator, max_rows, free_bytes)
        yield _check_translation(translator)


def _check_gpu() -> Finding:
    from hibiki_infer import backend

    if backend.device() == "cpu":
        return Finding("warn", "GPU", "none: a CPU is too slow for the full-size models", NEEDS_GPU)
    return Finding("ok", "GPU", f"{backend.device_name()} ({backend.device()})")


def _check_kernels(info: ModelInfo) -> Iterator[Finding]:
    fix = "Translations are right without it, but slower. Upgrade, and report it if it stays."
    for name, reason in info.unused_kernels.items():
        yield Finding("warn", "Kernels", f"{name} is not used: {reason}", fix)
    if info.device != "cpu" and not info.unused_kernels:
        yield Finding("ok", "Kernels", "all agree with the plain operations")


def _check_memory(translator: Translator, max_rows: int | None, free_bytes: int) -> Finding:
    from hibiki_infer import backend
    from hibiki_infer.engine.plan import DEFAULT_MAX_ROWS

    engine, wanted = translator.status(), max_rows or DEFAULT_MAX_ROWS[backend.device()]
    detail = f"{backend.device_memory_bytes() / GIB:.0f} GiB, with room for {engine.max_rows} rows"
    if engine.max_rows < wanted:
        fix = "A 4-bit model leaves the most room. Fewer rows translate less audio an hour."
        return Finding("warn", "Memory", f"{detail} and not {wanted}", fix)
    if backend.device() != "cuda" and engine.planned_memory_bytes > free_bytes:
        needed = (
            f"{engine.planned_memory_bytes / GIB:.1f} GiB of the {free_bytes / GIB:.1f} GiB free"
        )
        fix = "Quit other programs, or lower --max-rows: a worker that swaps is many times slower."
        return Finding("warn", "Memory", f"{detail}, which need {needed}", fix)
    return Finding("ok", "Memory", detail)


def _check_translation(translator: Translator) -> Finding:
    started = time.monotonic()
    try:
        result = translator.translate(sample_clip(), greedy=True)
    except HibikiError as error:
        return _unless_foreign(translator, Finding("FAIL", "Translation", str(error), BAD_MODEL))
    detail = f"'trois, un, quatre, un, cinq' gave {result.text!r}"
    if SAMPLE_TRANSLATION.search(result.text):
        return Finding("ok", "Translation", f"{detail} in {time.monotonic() - started:.1f} s")
    # The voice is synthetic, which a sound model may mishear.
    fix = "Try a real recording with `hibiki translate`."
    return _unless_foreign(translator, Finding("warn", "Translation", detail, fix))


def _unless_foreign(translator: Translator, finding: Finding) -> Finding:
    """The clip is French, so only the engine's failure counts against a model that is not."""
    if "fr" in translator.info.languages or translator.status().failure:
        return finding
    return Finding("ok", "Translation", "the model runs, but the clip is not in its languages")
