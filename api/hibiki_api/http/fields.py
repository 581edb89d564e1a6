"""What every form is made from."""

from typing import Annotated, Any

from fastapi import UploadFile
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    field_validator,
)


def _file(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("It must be a file, not text. With curl, write -F file=@NAME")
    return value


BINARY = WithJsonSchema({"type": "string", "format": "binary"})
File = Annotated[UploadFile, BeforeValidator(_file), BINARY]


class StrictForm(BaseModel):
    """Refuses a field that it does not know, and `true` or `false` in place of a number."""

    model_config = ConfigDict(extra="forbid")

    @field_validator("*", mode="wrap")
    @classmethod
    def _booleans_are_not_numbers(cls, value: Any, parse: ValidatorFunctionWrapHandler) -> Any:
        parsed = parse(value)
        if isinstance(value, bool) and not isinstance(parsed, bool):
            raise ValueError("It must be a number, not true or false")
        return parsed
