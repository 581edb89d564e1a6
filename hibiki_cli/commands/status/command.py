"""`hibiki status`: the queue and the workers."""

from typing import Annotated

import typer

from hibiki_cli.api_access import UrlOption, explaining_refusals


def status(
    url: UrlOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print /v1/workers as it is.")] = False,
) -> None:
    """Show the queue, and each worker's model, load, speed and version."""
    from hibiki_api.schemas import Fleet
    from hibiki_cli.client import Client
    from hibiki_cli.commands.status.report import print_fleet

    with Client(url, retry_seconds=0) as client, explaining_refusals("an operator's key"):
        answer = client.request("GET", "/v1/workers").text
    if as_json:
        print(answer)
    else:
        print_fleet(Fleet.model_validate_json(answer))
