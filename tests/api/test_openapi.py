import json

import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from hibiki_api.http.problems import CODES
from hibiki_api.jobs.forms import JobFields
from tests.api.harness import FRENCH, assert_problem, bearer, read_events

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
]


def test_the_document_is_valid_and_has_every_error(api):
    document = api.get("/openapi.json").json()
    validate(document)
    paths = json.dumps(document["paths"])
    assert {code for code in CODES if f'"{code}"' not in paths} == {"method_not_allowed"}
    assert "ValidationError" not in json.dumps(document)


def test_every_event_fits_one_type_in_the_document(api, worker):
    document = api.get("/openapi.json").json()
    answer = document["paths"]["/v1/jobs/{job_id}/events"]["get"]["responses"]["200"]
    validator = Draft202012Validator(document | answer["content"]["text/event-stream"]["schema"])
    job = api.submit()
    worker.claim()
    seen = set()
    with api.stream("GET", job["urls"]["events"]) as response:
        steps = {"status": lambda: worker.say("nine", progress=0.5), "progress": worker.finish}
        for name, data in read_events(response):
            validator.validate({"event": name, "data": data})
            steps.pop(name, lambda: None)()
            seen.add(name)
    assert seen == {"status", "progress", "words", "reset"}
    assert not validator.is_valid({"event": "words", "data": {"progress": 1}})


def test_every_route_refuses_a_parameter_that_it_does_not_read(api):
    job = api.submit()
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        for method in methods:
            url = path.replace("{job_id}", job["id"])
            response = api.request(method, url, params={"stauts": "failed"}, headers=bearer("ops"))
            assert assert_problem(response, 422, "invalid_request")["detail"].startswith("stauts")
    twice = api.get("/v1/jobs?status=failed&status=queued")
    assert "only once" in assert_problem(twice, 422, "invalid_request")["detail"]
    assert api.job(job)["status"] == "queued"


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(api, worker):
    # With no allowed host, every generated webhook_url is refused before any lookup.
    assert not api.settings.webhook_allow_public and not api.settings.webhook_allowed_hosts
    operator = bearer("ops")
    succeeded = api.submit(headers=operator)["id"]
    worker.translate()
    canceled = api.submit(headers=operator)["id"]
    api.post(f"/v1/jobs/{canceled}/cancel", headers=operator)
    schema = schemathesis.openapi.from_url(f"{api.url}/openapi.json")
    answers = set()

    @settings(
        max_examples=15,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def fuzz(operation, data):
        mode = data.draw(st.sampled_from(GenerationMode))
        case = data.draw(operation.as_strategy(generation_mode=mode))
        # Random ids and bytes would never get past the first check.
        if "job_id" in (case.path_parameters or {}) and case.method != "DELETE":
            case.path_parameters["job_id"] = data.draw(st.sampled_from([succeeded, canceled]))
        if case.path == "/v1/jobs" and isinstance(case.body, dict) and "form" in case.media_type:
            kept = data.draw(st.sets(st.sampled_from(list(JobFields.model_fields)), max_size=3))
            case.body = {name: case.body[name] for name in kept & case.body.keys()}
            case.body["file"] = FRENCH
        response = case.call_and_validate(headers=operator, checks=CHECKS)
        answers.add(response.status_code)

    for operation in schema.get_all_operations():
        fuzz(operation.ok())
    assert answers >= {200, 201, 202, 403, 404, 409, 422}
