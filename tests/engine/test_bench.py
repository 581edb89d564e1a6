from typer.testing import CliRunner

from hibiki_cli.main import app
from hibiki_lab.bench.measure import ClipsTiming
from hibiki_lab.bench.sizing import Measurement, recommended


def test_bench_ends_with_a_recommended_batch_size():
    flags = ["--model", "digits", "--rows", "1", "--clip-seconds", "1"]
    result = CliRunner().invoke(app, ["bench", *flags])
    assert result.exit_code == 0, result.exception
    *_, row, _, live, last = result.output.splitlines()
    assert [float(cell) > 0 for cell in row.split()] == [True] * 8
    assert live == "Live sessions: 2, at --max-rows 1"
    assert last.startswith("Recommended: --max-rows 1,")


def test_a_larger_batch_is_recommended_only_if_it_is_clearly_faster():
    speeds = {1: 3, 16: 18, 32: 30, 64: 32}
    table = [Measurement(rows, 0.1, ClipsTiming(speed, 1, {}, 0)) for rows, speed in speeds.items()]
    assert recommended(table).rows == 32
