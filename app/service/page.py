"""The review page, the OpenAPI page and their files."""

from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

router = APIRouter(include_in_schema=False)

_OWN = Path(__file__).parent / "static"
_SWAGGER_UI = Path(str(distribution("fastapi-swagger").locate_file("fastapi_swagger/resources")))
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_ASSETS = {
    path.name: path for path in (*_OWN.iterdir(), *_SWAGGER_UI.iterdir()) if path.suffix in _MEDIA_TYPES
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


@router.get("/")
async def review_page() -> FileResponse:
    return _page("index.html", "img-src 'self'; require-trusted-types-for 'script'")


@router.get("/docs")
async def openapi_page() -> FileResponse:
    return _page("docs.html", "img-src 'self' data:")


@router.get("/static/{name}")
async def asset(name: str) -> FileResponse:
    if (path := _ASSETS.get(name)) is None:
        raise HTTPException(404)
    return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix])


def _page(name: str, directives: str) -> FileResponse:
    headers = {"Content-Security-Policy": f"{_POLICY}; {directives}", "Referrer-Policy": "same-origin"}
    return FileResponse(_OWN / name, headers=headers, media_type="text/html")
