import pytest

from hibiki_api.settings import ApiSettings
from hibiki_worker.settings import WorkerSettings
from tests.servers import ROOT


def test_every_setting_is_documented():
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("settings.md", "api.md"))
    names = WorkerSettings.model_fields | ApiSettings.model_fields
    assert [name for name in names if f"`HIBIKI_{name.upper()}`" not in pages] == []


def test_a_flag_wins_over_its_variable(monkeypatch):
    monkeypatch.setenv("HIBIKI_STORAGE_URL", "file:///unused")
    monkeypatch.setenv("HIBIKI_MODEL_NAME", "from-variable")
    monkeypatch.setenv("HIBIKI_LANGUAGES", "FR, es")
    settings = WorkerSettings.with_flags(model_name="from-flag", languages=None)
    assert (settings.model_name, settings.languages) == ("from-flag", ("fr", "es"))


def test_languages_may_be_tags_with_a_region(monkeypatch):
    monkeypatch.setenv("HIBIKI_STORAGE_URL", "file:///unused")
    assert WorkerSettings.with_flags(languages="pt-BR, pt_PT fr").languages == ("pt", "fr")
    with pytest.raises(ValueError, match="language codes"):
        WorkerSettings.with_flags(languages="Portuguese")
