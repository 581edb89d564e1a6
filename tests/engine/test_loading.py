"""Strict loading, from folders and from a hub."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import mlx.core as mx
import pytest
from huggingface_hub import hf_hub_download

from hibiki_infer import backend
from hibiki_infer.checkpoint import loader, sources
from hibiki_infer.checkpoint.config_file import model_config, read_settings
from hibiki_infer.checkpoint.loader import check_language_model, load_mimi, load_model
from hibiki_infer.checkpoint.sources import model_files
from hibiki_infer.checkpoint.stored_weights import Quantization
from hibiki_infer.checkpoint.tensor_files import language_model_tensors
from hibiki_infer.errors import ModelError
from hibiki_lab.bench.random_model import ZERO_3B
from tests.engine.references import DATA, in_layout, write_hollow

ZERO = model_config(read_settings(DATA / "zero-3b/config.json"))
SHAPES = json.loads((DATA / "zero-3b/tensors.json").read_text())
MIMI_SHAPES = json.loads((DATA / "zero-3b/mimi-tensors.json").read_text())
STACKED = "depformer.layers.2.self_attn.in_proj_weight"
GATING = "transformer.layers.0.gating.linear_in.weight"


def hollow(tmp_path, shapes):
    return language_model_tensors([write_hollow(tmp_path / "model.safetensors", shapes)])


def stored(folder):
    with model_files(str(folder)) as files:
        return language_model_tensors(files.weights()), model_config(files.settings)


def test_the_published_tensors_are_accepted_and_each_one_is_needed(tmp_path):
    tensors = hollow(tmp_path, SHAPES)
    assert check_language_model(tensors, ZERO) in ("float32", "bfloat16")
    assert ZERO.temporal.layers == 28
    for name in list(tensors)[::23]:
        with pytest.raises(ModelError, match=f"lacks the tensor {name}$"):
            check_language_model({n: t for n, t in tensors.items() if n != name}, ZERO)


def test_the_benchmarks_model_has_the_published_sizes():
    assert vars(ZERO_3B) | {"fixed_tail": None} == vars(ZERO)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depformer_norms.16.weight": [1024]}, "does not: depformer_norms.16.weight"),
        ({STACKED: [3072, 1024]}, rf"{STACKED} has the shape \(3072, 1024\), not \(27648, 1024\)"),
        ({GATING: [8192, 2048]}, f"{GATING} has the shape"),
    ],
)
def test_an_extra_or_misshapen_tensor_is_named(tmp_path, change, message):
    with pytest.raises(ModelError, match=message):
        check_language_model(hollow(tmp_path, SHAPES | change), ZERO)


def test_mimi_is_loaded_as_strictly(tmp_path):
    path, name = tmp_path / "mimi.safetensors", "quantizer.rvq_rest.vq.layers.30._codebook"
    assert load_mimi(write_hollow(path, MIMI_SHAPES), 16, 16).encoder.codebooks == 16
    with pytest.raises(ModelError, match=f"lacks the tensor {name}"):
        load_mimi(write_hollow(path, {n: s for n, s in MIMI_SHAPES.items() if name not in n}), 8, 8)
    with pytest.raises(ModelError, match="does not: surplus"):
        load_mimi(write_hollow(path, MIMI_SHAPES | {"surplus": [1]}), 8, 8)


def test_soniqo_files_load_in_their_other_spellings(tmp_path):
    tensors, config = stored(in_layout(DATA / "parity/zero", "soniqo-4bit", tmp_path))
    respelt = {
        name.replace("in_proj_", "in_proj.")
        .replace("out_proj.", "out_proj_")
        .replace(".alpha", ".weight"): (tensor.flatten() if ".alpha" in name else tensor)
        for name, tensor in tensors.items()
    }
    respelt |= {n: t.astype(mx.float32) for n, t in respelt.items() if t.dtype == mx.float16}
    assert respelt.keys() != tensors.keys()
    assert check_language_model(respelt, config) == "4bit"


def test_nothing_is_quantized_twice(tmp_path):
    tensors, config = stored(in_layout(DATA / "parity/zero", "soniqo-4bit", tmp_path))
    assert check_language_model(tensors, config, Quantization(4)) == "4bit"
    with pytest.raises(ModelError, match="already quantized to 4 bits"):
        check_language_model(tensors, config, Quantization(8))


def test_damaged_files_are_named(digits_folder, tmp_path):
    folder = shutil.copytree(digits_folder, tmp_path / "model")
    tensors = mx.load(str(digits_folder / "model.safetensors"))
    tensors["linears.3.weight"][7, 7] = -mx.inf
    mx.save_safetensors(str(folder / "model.safetensors"), tensors)
    with pytest.raises(ModelError, match=r"codebooks\.3\.head.* holds NaN"):
        load_model(str(folder))
    os.truncate(folder / "model.safetensors", 1_000_000)
    with pytest.raises(ModelError, match=r"model\.safetensors is not a whole"):
        load_model(str(folder))
    (folder / "tokenizer.model").write_text("<html>")
    with pytest.raises(ModelError, match=r"tokenizer\.model is not a SentencePiece"):
        load_model(str(folder))
    (folder / "config.json").write_text('{"dim": 8}')
    with pytest.raises(ModelError, match="not a Hibiki config: it has no 'dep_q'"):
        load_model(str(folder))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("", "an empty string"),
        ("digit", "not a folder, a weights file, a hub id or 'digits'"),
        ("./nowhere/model", "not a folder"),
        ("missing.safetensors", "no weights file"),
        ("hf://huybik/hibiki-zero-vi-full-sft/trainer.pt", "is a pickle"),
        (str(DATA / "clips"), "has no config.json"),
    ],
)
def test_a_model_that_cannot_be_had_is_an_error(model, message):
    with pytest.raises(ModelError, match=message):
        load_model(model)


@pytest.mark.parametrize(
    ("quantization", "repo"),
    [
        (None, "aufklarer/Hibiki-Zero-3B-MLX-4bit"),
        ("8bit", "aufklarer/Hibiki-Zero-3B-MLX-8bit"),
        ("6bit", "kyutai/hibiki-zero-3b-pytorch-bf16@"),
    ],
)
def test_the_quantization_picks_the_default_models_repo(monkeypatch, quantization, repo):
    def refuse(model, _base):
        raise LookupError(model)

    monkeypatch.setattr(loader, "model_files", refuse)
    with pytest.raises(LookupError, match=repo):
        load_model(None, quantization)


def test_the_older_models_know_french_and_sample_text_more_narrowly(tmp_path):
    _, config = stored(in_layout(DATA / "parity/hibiki-2b", "moshi-mlx", tmp_path))
    sampling = config.sampling
    assert (config.languages, sampling.text_temperature, sampling.text_top_k) == (("fr",), 0.7, 25)


REFUSALS = {"GatedRepo": "Cannot access gated repo", "RevisionNotFound": "Revision Not Found"}


@contextmanager
def hub(repos, fetched):
    """Serves folders as the hub serves repos, and notes each file that is downloaded."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            owner, repo, _resolve, _revision, name = self.path.strip("/").split("/")
            path = repos.get(f"{owner}/{repo}", DATA / "absent") / name
            body = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if body else 403)
            if repo in REFUSALS:
                self.send_header("X-Error-Code", repo)
            self.send_header("X-Repo-Commit", "c" * 40)
            self.send_header("ETag", f'"{sha256(body).hexdigest()}"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                fetched.append(f"{repo}/{name}")
                self.wfile.write(body)

        do_GET = do_HEAD

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def hub_of(monkeypatch, tmp_path):
    """Points this process at a stand-in hub, and gives the list of what it fetches."""
    with ExitStack() as stack:

        def start(repos):
            fetched = []
            endpoint = stack.enter_context(hub(repos, fetched))
            options = {"endpoint": endpoint, "cache_dir": tmp_path / "cache", "token": False}
            monkeypatch.setattr(sources, "hf_hub_download", partial(hf_hub_download, **options))
            return fetched

        yield start


@pytest.mark.parametrize(("repo", "reason"), [*REFUSALS.items(), ("other", "403 Forbidden")])
def test_a_refusal_gives_the_hubs_reason_and_the_ways_out(hub_of, repo, reason):
    hub_of({})
    with pytest.raises(ModelError, match=reason) as refusal:
        load_model(f"someone/{repo}")
    for way in ("--model FOLDER", "--model digits", "pytorch-bf16 --quantization 4bit"):
        assert way in str(refusal.value)


def test_a_cpu_is_said_to_be_too_slow_before_any_weights_are_fetched(hub_of, monkeypatch, caplog):
    monkeypatch.setattr(backend, "device", lambda: "cpu")
    fetched = hub_of({"someone/zero": DATA / "zero-3b"})
    with pytest.raises(ModelError, match="tokenizer"):
        load_model("someone/zero")
    assert fetched == ["zero/config.json"]
    assert "a CPU is too slow for someone/zero" in caplog.text


LOAD = """
import sys
from hibiki_infer.checkpoint.loader import load_model
model = load_model(sys.argv[1])
config = model.language_model.config
print(model.name, *config.languages, config.max_piece_seconds, config.sampling.text_temperature)
"""


def test_a_fine_tune_on_the_hub_fetches_only_what_it_needs_and_then_works_offline(
    digits_folder, mimi_files, tmp_path
):
    base = shutil.copytree(digits_folder, tmp_path / "base")
    config = json.loads((base / "config.json").read_text())
    tuned = tmp_path / "tuned"
    tuned.mkdir()
    (base / "model.safetensors").rename(tuned / "model_step055284.safetensors")
    (tuned / "trainer.pt").write_text("never fetched")
    shutil.copyfile(mimi_files["kyutai"], base / "mimi.safetensors")
    (base / "config.json").write_text(json.dumps(config | {"mimi_name": "mimi.safetensors"}))

    def load(model, endpoint):
        env = {"HF_ENDPOINT": endpoint, "HF_HUB_CACHE": str(tmp_path / "cache"), "HF_TOKEN": "test"}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
        command = [sys.executable, "-c", LOAD, model]
        return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)

    model, fetched = "hf://huybik/hibiki-zero-vi-full-sft/model_step055284.safetensors", []
    repos = {"kyutai/hibiki-zero-3b-pytorch-bf16": base, "huybik/hibiki-zero-vi-full-sft": tuned}
    with hub(repos, fetched) as endpoint:
        assert load(model, endpoint).stdout == f"{model} vi 20.0 0.4\n"
        assert "ModelError: some/one is not a folder" in load("some/one", endpoint).stderr
    names = ["config.json", "tokenizer.model", "mimi.safetensors", "model_step055284.safetensors"]
    assert [name.split("/")[1] for name in fetched] == names
    assert load(model, endpoint).stdout == f"{model} vi 20.0 0.4\n"
    shutil.rmtree(tmp_path)
