"""The digits model from every layout and after every conversion."""

import json
import shutil
import subprocess
from contextlib import closing

import mlx.core as mx
import pytest

from hibiki_infer.checkpoint.config_file import model_config, read_settings
from hibiki_infer.checkpoint.conversion import convert_model, convert_weights
from hibiki_infer.checkpoint.stored_weights import Quantization
from hibiki_infer.engine.engine import Engine
from hibiki_infer.errors import ModelError
from tests.engine.references import DATA, TEXTS, clip, in_layout
from tests.engine.rows import Submitted, text_of
from tests.servers import HIBIKI


@pytest.fixture
def folder(tmp_path):
    """Each holds a copy of Mimi, which is too large to leave behind."""
    yield tmp_path / "converted"
    shutil.rmtree(tmp_path)


def assert_translates(model, precision, **options):
    with closing(Engine.load(str(model), **options)) as engine:
        assert text_of(engine, Submitted(engine, clip("pt")).output()) == TEXTS["pt"]
        assert engine.info.precision == precision
        return engine.info


@pytest.mark.parametrize(
    ("layout", "precision"),
    [
        ("soniqo-4bit", "4bit"),
        ("soniqo-8bit", "8bit"),
        ("moshi-mlx", "float32"),
        ("moshi-mlx-q4", "4bit"),
    ],
)
def test_digits_translate_from_each_layout(digits_folder, mimi_files, folder, layout, precision):
    assert_translates(in_layout(digits_folder, layout, folder, mimi_files["kyutai"]), precision)


def test_a_bare_file_translates_on_its_base_and_can_be_quantized_at_load(digits_folder, folder):
    in_layout(digits_folder, "sft", folder)
    bare = folder / "model_step000001.safetensors"
    assert assert_translates(bare, "6bit", base="digits", quantization="6bit").name == bare.name


@pytest.mark.parametrize(
    ("quantization", "layout", "precision"),
    [
        (None, "kyutai", "float32"),
        (Quantization(6, 32), "kyutai", "6bit"),
        (Quantization(8), "kyutai", "8bit"),
        (Quantization(4, 32), "moshi-mlx", "4bit"),
    ],
)
def test_digits_translate_after_each_conversion(folder, quantization, layout, precision):
    convert_model("digits", folder, quantization, layout=layout)
    assert_translates(folder, precision)


def test_the_command_writes_a_folder_that_describes_itself(folder):
    flags = ["--languages", "VI, fr-CA", "--max-piece-seconds", "20", "--text-temperature", "0.4"]
    command = [HIBIKI, "convert", "digits", "-o", folder]
    refusal = subprocess.run([*command, "--languages", "Italian"], capture_output=True, text=True)
    assert refusal.stderr == "error: --languages takes codes such as it,pt, not 'Italian'\n"
    assert "Silence gate: passed" in subprocess.check_output([*command, *flags], text=True)
    info = assert_translates(folder, "4bit")
    assert (info.name, info.languages, info.max_piece_seconds) == ("converted", ("vi", "fr"), 20)
    config = json.loads((folder / "config.json").read_text())
    assert config["lm_gen_config"] == {
        "temp": 0.8,
        "top_k": 250,
        "temp_text": 0.4,
        "top_k_text": 25,
    }
    assert (config["converted_from"]["model"], config["format_version"]) == ("digits", 1)
    assert "hf://" not in json.dumps(config)

    with pytest.raises(ModelError, match="already exists"):
        convert_model("digits", folder, None)
    with pytest.raises(ModelError, match="already quantized, to 4 bits"):
        convert_model(str(folder), folder.with_name("again"), Quantization(8))
    assert list(folder.parent.iterdir()) == [folder]

    (folder / "config.json").write_text(json.dumps(config | {"format_version": 2}))
    with pytest.raises(ModelError, match="newer release"):
        Engine.load(str(folder))


@pytest.mark.parametrize("model", ["zero", "hibiki-2b"])
@pytest.mark.parametrize(
    ("quantization", "published"), [(None, "moshi-mlx"), (Quantization(4, 32), "moshi-mlx-q4")]
)
def test_moshi_mlx_output_has_the_published_tensors(tmp_path, model, quantization, published):
    source = DATA / "parity" / model
    config = model_config(read_settings(source / "config.json"))
    path = tmp_path / "ours.safetensors"
    convert_weights([source / "model.safetensors"], path, config, quantization, "moshi-mlx")
    (reference,) = in_layout(source, published, tmp_path / "theirs").glob("*.safetensors")
    ours, theirs = mx.load(str(path)), mx.load(str(reference))
    assert {n: (t.shape, t.dtype) for n, t in ours.items()} == {
        n: (t.shape, t.dtype) for n, t in theirs.items()
    }
    if not quantization:
        assert all(mx.array_equal(ours[name], theirs[name]) for name in theirs)
