"""Finds the fix for a failure, by the words in which a library reports its cause."""

from collections.abc import Iterator, Mapping

from hibiki_cli.commands.doctor.finding import Finding
from hibiki_jobs.logs import redact

LOCAL_NETWORK = (
    "macOS reports its Local Network block as errno 65. Allow this terminal under System "
    "Settings > Privacy & Security > Local Network, or run this over SSH. If the server is up "
    "and it persists, see 'Local Network' in docs/operations.md."
)


def failure(subject: str, error: Exception, fixes: Mapping[tuple[str, ...], str]) -> Finding:
    """A failed check, with the first fix whose words the error has. `""` matches any."""
    story = " ".join(map(str, _causes(error))).lower()
    fix = next(fix for signs, fix in fixes.items() if any(sign in story for sign in signs))
    return Finding("FAIL", subject, redact(str(error)), fix)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those behind it, since boto3 leaves the system's out of its message."""
    while error:
        yield error
        error = error.__cause__ or error.__context__
