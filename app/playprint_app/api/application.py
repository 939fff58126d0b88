"""The API is a separate application: it returns JSON, and accepts tokens but no cookies."""

from importlib.metadata import version
from typing import Annotated, get_args

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import State

from playprint.core.errors import InputError
from playprint_app.accounts.access import Researcher, attach_share_rules
from playprint_app.accounts.repository import User
from playprint_app.accounts.service import authenticate_token
from playprint_app.api import analyses, designs, jobs, media, play, results, studies
from playprint_app.studies.protocol import Protocol
from playprint_app.web.error_pages import add_outage_handlers
from playprint_app.web.pages import Db

API_ROOT = "/api/v1"

Bearer = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]


def _authenticate_token(request: Request, db: Db, bearer: Bearer) -> User:
    if user := authenticate_token(db, bearer.credentials):
        return attach_share_rules(request, user)
    raise HTTPException(401, "This token is unknown or revoked.", {"WWW-Authenticate": "Bearer"})


def create_api_routers(protocol_type: type[Protocol]) -> tuple[APIRouter, ...]:
    """Return the routers of the API, which validate study protocols with `protocol_type`."""
    return (
        designs.router,
        jobs.router,
        analyses.router,
        studies.router,
        play.router,
        results.router,
        media.router,
        studies.create_protocol_router(protocol_type),
    )


def create_api(state: State, protocol_type: type[Protocol]) -> FastAPI:
    """Create the application to mount at `API_ROOT`.

    Args:
        state: The state of the parent application, which the API shares.
        protocol_type: The protocol model with all step kinds.

    Returns:
        The application.
    """
    api = FastAPI(
        title="Playprint API",
        version=version("playprint"),
        docs_url=None,
        redoc_url=None,
        servers=[{"url": state.settings.path_prefix + API_ROOT}],
        root_path_in_servers=False,
    )
    api.state = state
    # Applies the access rules of the pages to the token's owner.
    api.dependency_overrides[get_args(Researcher)[1].dependency] = _authenticate_token
    for router in create_api_routers(protocol_type):
        # An application-wide dependency would also require a token for /openapi.json.
        api.include_router(router, dependencies=[Depends(_authenticate_token)])

    @api.exception_handler(InputError)
    async def handle_input_error(_request: Request, error: InputError) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    @api.exception_handler(RequestValidationError)
    async def handle_validation_error(_request: Request, error: RequestValidationError) -> Response:
        cause = InputError.from_details(error.errors())
        return JSONResponse({"detail": f"{'.'.join(map(str, cause.path))}: {cause.message}"}, 422)

    add_outage_handlers(api, lambda _request, status, text: JSONResponse({"detail": text}, status))
    return api
