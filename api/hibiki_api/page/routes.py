"""The page at `/`."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse, HTMLResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from hibiki_api.http.problems import documented

STATIC = Path(__file__).parent / "static"
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
# Left to guess, a browser would mix the modules of two releases after an upgrade.
_REVALIDATE = {"Cache-Control": "no-cache"}

router = APIRouter(tags=["Page"])


@router.get("/", response_class=HTMLResponse, responses=documented())
async def get_page() -> FileResponse:
    headers = _REVALIDATE | {"Content-Security-Policy": _POLICY}
    return FileResponse(STATIC / "index.html", headers=headers)


class PageFiles(StaticFiles):
    """Serves the page's modules and styles."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_REVALIDATE)
        return response
