import json
import shutil
from dataclasses import asdict

import pytest
import sacrebleu
from typer.testing import CliRunner

from hibiki_cli.main import app
from hibiki_infer.errors import DatasetError
from hibiki_lab.evaluation.outputs import TranslatedPair
from hibiki_lab.evaluation.pairs import read_pairs
from hibiki_lab.evaluation.scores import score
from hibiki_lab.evaluation.silence import SilenceGate
from tests.engine.references import DATA, TEXTS


@pytest.fixture
def pairs(tmp_path):
    for name in ("es", "pt"):
        shutil.copy(DATA / f"clips/{name}.flac", tmp_path)
    return tmp_path / "pairs.jsonl"


def rows(**texts):
    return [json.dumps({"source": f"{name}.flac", "text": text}) for name, text in texts.items()]


def evaluate(pairs, *flags):
    out = pairs.with_name("out")
    result = CliRunner().invoke(
        app, ["eval", str(pairs), "--model", "digits", "--greedy", "-o", str(out), *flags]
    )
    return result, json.loads((out / "scores.json").read_text()), out


def test_a_good_model_passes_its_thresholds(pairs):
    pairs.write_text("\n".join(rows(es=TEXTS["es"], pt=TEXTS["pt"])))
    result, scores, out = evaluate(pairs, "--min-chrf", "99", "--max-wer", "0", "--max-lag", "3")
    assert result.exit_code == 0, result.exception
    assert (scores["chrf"], scores["clean_endings"], scores["length_ratio"]) == (100, 100, 1)
    assert scores["silence_gate"]["passed"]
    outputs = [json.loads(line) for line in (out / "outputs.jsonl").read_text().splitlines()]
    assert [row["text"] for row in outputs] == [TEXTS["es"], TEXTS["pt"]]
    assert all((out / row["audio"]).read_bytes().startswith(b"RIFF") for row in outputs)


def test_a_missed_threshold_fails_the_run_and_is_named(pairs):
    pairs.write_text("\n".join(rows(pt="Nine, six, five, zero.")))
    result, scores, _ = evaluate(pairs, "--max-wer", "10", "--min-length-ratio", "0.9")
    assert (result.exit_code, scores["wer"]) == (1, 25)
    assert str(result.exception) == (
        "Length ratio is 0.75, and must be at least 0.9; WER (%) is 25.00, and must be at most 10"
    )


def test_scores_count_each_kind_of_failure():
    def output(reference, text, finish_reason="eos", lag=None):
        return TranslatedPair(1, "", reference, text, "", finish_reason, 10, lag)

    outputs = [
        output("It's a ski route.", "it's a ski route", lag=1),
        output("the data is worrying", ""),
        output("a b c d", "a b c d " * 3, "tail_cap", lag=3),
        output("a b c d", "a b c d " * 2, lag=2),
    ]
    texts, references = [o.text for o in outputs], [[o.reference for o in outputs]]
    assert asdict(score(outputs, seconds=8)) == {
        "chrf": sacrebleu.corpus_chrf(texts, references).score,
        "bleu": sacrebleu.corpus_bleu(texts, references).score,
        "wer": 100,
        "empty": 25,
        "clean_endings": 75,
        "loops": 25,
        "length_ratio": 1.5,
        "lag": 2,
        "speed": 5,
    }


@pytest.mark.parametrize(("rms", "peak"), [(0.2, 0.5), (0.01, 1.2), (float("nan"), 0)])
def test_noise_fails_the_silence_gate(rms, peak):
    assert not SilenceGate(rms, peak).passed


def test_a_file_saved_on_windows_reads_the_same(pairs):
    lines = rows(es="deux", pt="nine")
    pairs.write_text("\n".join(lines))
    clean = read_pairs(pairs)
    pairs.write_bytes(("\r\n".join(lines) + "\r\n \r\n").encode("utf-8-sig"))
    assert read_pairs(pairs) == clean


def test_every_bad_row_is_named_before_anything_runs(pairs):
    bad = ['{"source": "es.flac"}', "{oops", *rows(missing="x"), "[]"]
    pairs.write_text("\n".join([*rows(pt="nine"), *bad]))
    with pytest.raises(DatasetError) as raised:
        read_pairs(pairs)
    for problem in ('line 2: "text"', "line 3: not one JSON", "line 4: 'missing.flac'", "line 5"):
        assert problem in str(raised.value)
