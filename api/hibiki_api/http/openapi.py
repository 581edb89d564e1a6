"""The OpenAPI document, corrected where FastAPI's own would mislead."""

from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from hibiki_api.schemas import EVENTS, ProblemDocument

_REFERENCE = "#/components/schemas/{model}"


class DocumentedApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        for path in (*document["paths"].values(), *document["webhooks"].values()):
            for operation in path.values():
                _correct(operation["responses"])
        models = document["components"]["schemas"]
        models.pop("HTTPValidationError", None)
        models.pop("ValidationError", None)
        _, unseen = models_json_schema(
            [(model, "serialization") for model in (ProblemDocument, *EVENTS.values())],
            ref_template=_REFERENCE,
        )
        models.update(unseen["$defs"] | models | _event_schemas())
        return document


def _correct(responses: dict[str, Any]) -> None:
    # FastAPI says this of any route with a parameter, but this API never answers in that form.
    if responses.get("422", {}).get("description") == "Validation Error":
        del responses["422"]
    # It describes events with `itemSchema`, which is not valid in OpenAPI 3.1.
    content = responses.get("200", {}).get("content", {})
    if "text/event-stream" in content:
        forms = [_reference("JobEvent"), _reference("RawJobEvent")]
        content["text/event-stream"] = {"schema": {"oneOf": forms}}


def _event_schemas() -> dict[str, Any]:
    """A job's event, once its `data` is parsed and while that is still JSON text."""
    text = {"type": "string", "contentMediaType": "application/json"}
    parsed = {name: _reference(model.__name__) for name, model in EVENTS.items()}
    raw = {name: text | {"contentSchema": data} for name, data in parsed.items()}
    return {"JobEvent": _one_of_events(parsed), "RawJobEvent": _one_of_events(raw)}


def _one_of_events(data_by_name: dict[str, Any]) -> dict[str, Any]:
    event = {"type": "object", "required": ["event", "data"]}
    return {
        "oneOf": [
            event | {"properties": {"event": {"type": "string", "const": name}, "data": data}}
            for name, data in data_by_name.items()
        ]
    }


def _reference(model: str) -> dict[str, Any]:
    return {"$ref": _REFERENCE.format(model=model)}
