"""Models, workers, metrics and health. Routes that only read the store run in a thread."""

from collections import Counter
from typing import Literal

from fastapi import APIRouter, Depends, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from hibiki_api import schemas
from hibiki_api.auth.dependencies import App, require_operator
from hibiki_api.components import Injected
from hibiki_api.http.problems import COMMON_CODES, Problem, documented
from hibiki_api.operations.fleet import describe_fleet, describe_worker
from hibiki_api.operations.metrics import MetricsSnapshot, RequestCounts
from hibiki_api.storage import AsyncStorage
from hibiki_jobs.store.jobs import JobStore

_CODES = (*COMMON_CODES, "operator_only")

router = APIRouter(tags=["Operations"])
_private = APIRouter(dependencies=[Depends(require_operator)], responses=documented(*_CODES))


class ProbeAnswer(BaseModel):
    status: Literal["ok"] = "ok"


class TargetGroup(BaseModel):
    targets: list[str]
    labels: dict[str, str]


@router.get("/healthz", responses=documented())
async def check_alive() -> ProbeAnswer:
    return ProbeAnswer()


@router.get("/readyz", responses=documented("store_unavailable", "storage_unavailable"))
async def check_ready(store: Injected[JobStore], storage: Injected[AsyncStorage]) -> ProbeAnswer:
    """Checks that Redis and storage answer."""
    await run_in_threadpool(store.ping)
    await storage.run(storage.blocking.ping)
    return ProbeAnswer()


@router.get("/v1/models", responses=documented(*COMMON_CODES))
def list_models(store: Injected[JobStore], _: App) -> schemas.ModelList:
    """Every model that a worker has ever served."""
    fleet = store.fleet
    ready = Counter(worker.model for worker in fleet.workers() if worker.state == "ready")
    return schemas.ModelList(
        data=[
            schemas.Model(id=model.name, languages=list(model.languages), workers=ready[model.name])
            for model in fleet.models()
        ]
    )


@router.get("/v1/models/{model_id:path}", responses=documented(*COMMON_CODES, "not_found"))
def get_model(store: Injected[JobStore], app: App, model_id: str) -> schemas.Model:
    for model in list_models(store, app).data:
        if model.id == model_id:
            return model
    raise Problem("not_found", "No worker has ever served that model. /v1/models lists them.")


@_private.get("/v1/workers")
def list_workers(store: Injected[JobStore]) -> schemas.Fleet:
    """The workers and the queue. A dead worker stays listed for an hour."""
    return describe_fleet(store)


@_private.post("/v1/workers/{worker_id}/drain", responses=documented(*_CODES, "not_found"))
def drain_worker(worker_id: str, store: Injected[JobStore]) -> schemas.Worker:
    """Lets the worker finish its jobs and take no more. One that restarts stays drained."""
    return _set_drained(store, worker_id, drained=True)


@_private.post("/v1/workers/{worker_id}/resume", responses=documented(*_CODES, "not_found"))
def resume_worker(worker_id: str, store: Injected[JobStore]) -> schemas.Worker:
    """Lets a drained worker take jobs again."""
    return _set_drained(store, worker_id, drained=False)


def _set_drained(store: JobStore, worker_id: str, *, drained: bool) -> schemas.Worker:
    store.fleet.set_drained(worker_id, drained)
    for worker in store.fleet.workers():
        if worker.id == worker_id:
            return describe_worker(worker)
    raise Problem("not_found", "There is no such worker. GET /v1/workers lists them.")


@_private.get("/v1/prometheus/targets")
def list_prometheus_targets(store: Injected[JobStore]) -> list[TargetGroup]:
    """Lists workers for Prometheus's `http_sd_configs`, with the dead, so that `up` shows them."""
    workers = store.fleet.workers()
    newest = {worker.metrics_address: worker for worker in workers if worker.metrics_address}
    return [
        TargetGroup(targets=[address], labels={"host": worker.host})
        for address, worker in newest.items()
    ]


@_private.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(
    store: Injected[JobStore], request_counts: Injected[RequestCounts]
) -> Response:
    """The whole service's figures, the same from every API process."""
    await request_counts.flush()

    def render() -> bytes:
        return generate_latest(MetricsSnapshot(store.counts(), describe_fleet(store)))

    return Response(await run_in_threadpool(render), media_type=CONTENT_TYPE_PLAIN_0_0_4)


router.include_router(_private)
