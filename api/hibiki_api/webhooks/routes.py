"""The secret that signs an app's webhooks, and the webhook's own description."""

from fastapi import APIRouter

from hibiki_api import schemas
from hibiki_api.auth.dependencies import App
from hibiki_api.auth.signing import Signer
from hibiki_api.components import Injected
from hibiki_api.http.problems import COMMON_CODES, documented

router = APIRouter(tags=["Webhooks"])
outgoing = APIRouter(tags=["Webhooks"])


@router.get("/v1/webhooks/secret", responses=documented(*COMMON_CODES))
async def get_webhook_secret(app: App, signer: Injected[Signer]) -> schemas.WebhookSecret:
    return schemas.WebhookSecret(secret=await signer.webhook_secret(app))


@outgoing.post("job-ended")
def job_ended(event: schemas.WebhookEvent) -> None:
    """Sent to a job's `webhook_url`, signed as Standard Webhooks specifies. Answer with any 2xx."""
