"""constraints.txt, against what the two packages require."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.servers import ROOT

MAIN, CLIENT = (
    tomllib.loads((folder / "pyproject.toml").read_text()) for folder in (ROOT, ROOT / "client")
)
PINS = [Requirement(line) for line in (ROOT / "constraints.txt").read_text().splitlines()]


def test_every_pin_is_one_exact_release_and_no_url():
    assert [str(pin) for pin in PINS if [each.operator for each in pin.specifier] != ["=="]] == []


def test_every_requirement_has_a_pin_that_meets_it():
    pinned = {pin.name: next(iter(pin.specifier)).version for pin in PINS}
    lists = [
        MAIN["project"]["dependencies"],
        *MAIN["project"]["optional-dependencies"].values(),
        *MAIN["dependency-groups"].values(),
        CLIENT["project"]["dependencies"],
    ]
    for requirement in (Requirement(line) for lines in lists for line in lines):
        version = pinned.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"{requirement}: run `make pins`"


def test_the_client_is_released_with_the_rest():
    for field in ("version", "requires-python"):
        assert CLIENT["project"][field] == MAIN["project"][field]
