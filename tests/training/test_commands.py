"""`hibiki finetune` and `hibiki distill` on the digits model."""

import json
import shutil

import mlx.core as mx
import pytest
from typer.testing import CliRunner

from hibiki_cli.main import app
from hibiki_infer import Translator
from hibiki_infer.checkpoint.sources import model_files
from tests.engine.references import DATA, TEXTS


def hibiki(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_a_fine_tune_is_scored_and_can_be_served(write_pairs, tmp_path):
    out, held_out = tmp_path / "tuned", write_pairs({"text": TEXTS["pt"]}, name="held-out.jsonl")
    command = ["finetune", write_pairs({}), "--model", "digits", "-o", out, "--steps", 1]
    command += ["--batch-size", 1, "--validation", held_out, "--languages", "VI,pt"]
    result = hibiki(*command)
    assert result.exit_code == 0, result.exception
    assert "Training 1/1, loss" in result.stderr
    assert "at step 1, with chrF 100.00, for vi, pt" in result.stdout
    assert "Silence gate: passed" in result.stdout
    config = json.loads((out / "config.json").read_text())
    assert (config["languages"]["source"], config["max_piece_seconds"]) == (["vi", "pt"], 20)

    weights = (out / "hibiki.safetensors").read_bytes()
    assert "differs in its learning_rate" in str(hibiki(*command, "--learning-rate", 1).exception)
    assert (out / "hibiki.safetensors").read_bytes() == weights


def test_faults_in_the_audio_are_named_before_training(write_pairs, tmp_path):
    silent, cut = (str(DATA / "inputs" / name) for name in ("silence.flac", "cut-short.wav"))
    pairs = write_pairs({"target": silent}, {"target": cut}, {"text": "two " * 200})
    result = hibiki("finetune", pairs, "--model", "digits", "-o", tmp_path / "out")
    for problem in (
        "line 1: 'silence.flac': there is no speech",
        "line 2: 'cut-short.wav': The file is cut short",
        "line 3: the English ends more than 8 s after the source",
    ):
        assert problem in str(result.exception)
    assert "Training" not in result.stderr


def test_a_distilled_model_has_a_new_head_and_is_quantized_like_any_other(tmp_path):
    (audio := tmp_path / "audio").mkdir()
    shutil.copy(DATA / "clips/pt.flac", audio)
    (audio / "notes.txt").write_text("not a recording")
    out, small = tmp_path / "parallel", tmp_path / "small"
    result = hibiki(
        "distill", audio, "--model", "digits", "-o", out, "--steps", 1, "--batch-size", 1
    )
    # After one step, the head may well fail the silence gate.
    assert "Silence gate" in result.stdout, result.exception

    tensors = mx.load(str(out / "hibiki.safetensors"))
    with model_files("digits") as files:
        original = mx.load(str(files.weights()[0]))
        shared = original.keys() & tensors.keys()
        assert all(mx.array_equal(tensors[name], original[name]) for name in shared)
    assert {name.split(".")[0] for name in tensors.keys() - shared} == {"parallel_head"}
    assert not any(name.startswith("depformer") for name in tensors)

    with Translator.from_pretrained(out, quantization="8bit") as translator:
        chunk = next(translator.translate_stream(DATA / "clips/pt.flac", greedy=True))
        assert (translator.info.precision, len(chunk.audio) > 0) == ("8bit", True)
    for command, cause in (
        (["convert", out, "-o", small, "--layout", "moshi-mlx"], "no place for a parallel head"),
        (["distill", audio, "--model", out, "-o", small], "has a parallel head already"),
    ):
        assert cause in str(hibiki(*command).exception)


@pytest.mark.parametrize(
    ("files", "cause"), [([], "no recordings"), (["error-page.mp3"], "1 bad file")]
)
def test_a_folder_without_sound_recordings_is_refused(tmp_path, files, cause):
    for name in files:
        shutil.copy(DATA / "inputs" / name, tmp_path)
    result = hibiki("distill", tmp_path, "--model", "digits", "-o", tmp_path / "out")
    assert cause in str(result.exception)
    assert not (tmp_path / "out").exists()
