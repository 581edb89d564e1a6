"""Keeps a job from workers of older releases, which would ignore some of what it asks for.

Mark a new field of a submission, at any depth, with the format that brings it in:

    track: Annotated[int | None, Since(2)] = None

A job that sets such a field waits on a route that only workers of that format serve.
"""

from dataclasses import dataclass

from pydantic import BaseModel

# Raise it in each release that adds to what a worker must understand of a job.
JOB_FORMAT = 2


@dataclass(frozen=True)
class Since:
    """Marks a field that workers of formats before this one do not know."""

    format: int


def format_needed(record: BaseModel) -> int:
    """The oldest format that knows every field which is not at its default."""
    formats = [1]
    for name, field in type(record).model_fields.items():
        value = getattr(record, name)
        if value != field.default:
            formats += [mark.format for mark in field.metadata if isinstance(mark, Since)]
        if isinstance(value, BaseModel):
            formats.append(format_needed(value))
    return max(formats)


def in_format(route: str, job_format: int) -> str:
    """The route's name for jobs that need this format."""
    return route if job_format == 1 else f"v{job_format}/{route}"
