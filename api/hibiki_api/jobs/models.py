"""Checks what a caller asks of the fleet against the models that it has served."""

from collections.abc import Iterable

from hibiki_api.http.problems import Problem
from hibiki_common.languages import STANDARD_LANGUAGES
from hibiki_jobs.store.fleet import ServedModel


def check_model(
    served: Iterable[ServedModel],
    name: str | None,
    language: str | None,
    language_field: str = "source_lang",
) -> None:
    """Refuses a model that no worker has served, and a language that it, or any, does not know."""
    models = {model.name: model.languages for model in served}
    if name is not None and name not in models:
        message = f"No worker has ever served {name!r}. Models: {', '.join(models) or 'none'}"
        raise Problem.in_field("model", message, "unknown_model")
    known = set(models[name]) if name else set(STANDARD_LANGUAGES).union(*models.values())
    if language is not None and language not in known:
        message = f"{name or 'This service'} translates from {', '.join(sorted(known))}"
        raise Problem.in_field(
            language_field, f"{message}, not from {language!r}", "unsupported_language"
        )
