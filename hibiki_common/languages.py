"""Languages, as models list them and as people write them."""

import re

STANDARD_LANGUAGES = ("fr", "es", "pt", "de")


def primary_language(tag: str) -> str:
    """Reduces a language tag to its language: `FR` is `fr`, and `pt-BR` is `pt`."""
    return re.split("[-_]", tag.strip())[0].lower()


def parse_languages(tags: str) -> tuple[str, ...]:
    """Reads a list such as `pt-BR, fr` as its languages, each once."""
    codes = tuple(dict.fromkeys(map(primary_language, tags.replace(",", " ").split())))
    if not codes or not all(re.fullmatch("[a-z]{2,3}", code) for code in codes):
        raise ValueError(f"expected language codes such as fr,es and not {tags!r}")
    return codes
