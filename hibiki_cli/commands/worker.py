"""`hibiki worker`: the half of a fleet that holds the model."""

from typing import Annotated

import typer

from hibiki_cli.options import BaseOption, MaxRowsOption, ModelOption, QuantizationOption


def worker(
    model: ModelOption = None,
    base: BaseOption = None,
    quantization: QuantizationOption = None,
    max_rows: MaxRowsOption = None,
    name: Annotated[
        str | None,
        typer.Option(help="The name by which jobs ask for this model. By default, its own."),
    ] = None,
    languages: Annotated[
        str | None,
        typer.Option(help="The source languages to take, as fr,es. By default, the model's own."),
    ] = None,
    metrics_host: Annotated[
        str | None, typer.Option(help="Where to serve Prometheus metrics. By default, loopback.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(help="By default, any free port: Prometheus discovers it.")
    ] = None,
) -> None:
    """Load a model once, and translate jobs from HIBIKI_REDIS_URL and HIBIKI_STORAGE_URL."""
    from hibiki_infer.translator import Translator
    from hibiki_worker.main import run
    from hibiki_worker.settings import WorkerSettings

    settings = WorkerSettings.with_flags(
        model_name=name, languages=languages, metrics_host=metrics_host, metrics_port=metrics_port
    )
    run(
        settings,
        lambda on_step: Translator.from_pretrained(
            model, quantization=quantization, base=base, max_rows=max_rows, on_step=on_step
        ),
    )
