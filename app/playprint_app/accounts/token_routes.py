"""The page that creates and revokes API tokens."""

from typing import Annotated

from fastapi import APIRouter, Form, Path, Request, Response

from playprint_app.accounts.access import Researcher, load_row
from playprint_app.accounts.new_secrets import derive_secret, is_new_secret
from playprint_app.accounts.repository import list_api_tokens
from playprint_app.accounts.service import API_TOKEN_PREFIX, issue_token
from playprint_app.accounts.tables import api_tokens
from playprint_app.db.database import generate_token
from playprint_app.web.pages import Db, redirect, render

router = APIRouter(prefix="/tokens")


@router.get("")
def show_tokens(request: Request, db: Db, user: Researcher, new: str = "") -> Response:
    """List the user's API tokens, and show the one just created from the nonce `new`."""
    token = derive_secret(request, new, API_TOKEN_PREFIX)
    secret = token if is_new_secret(db, api_tokens, token) else None
    return render(request, "accounts/tokens.html", tokens=list_api_tokens(db, user), secret=secret)


@router.post("")
def create_token(
    request: Request, db: Db, user: Researcher, name: Annotated[str, Form(max_length=120)] = ""
) -> Response:
    """Create an API token, and redirect to the page that shows it."""
    nonce = generate_token()
    issue_token(
        db, user, name.strip() or "Unnamed", derive_secret(request, nonce, API_TOKEN_PREFIX)
    )
    return redirect(f"/tokens?new={nonce}")


@router.post("/{token_id}/revoke")
def revoke_token(
    db: Db, user: Researcher, token_id: Annotated[int, Path(ge=0, lt=2**31)]
) -> Response:
    """Delete one of the user's API tokens."""
    row = load_row(db, user, api_tokens, token_id, owner_only=True)
    db.execute_write(api_tokens.delete().where(api_tokens.c.id == row.id))
    return redirect("/tokens")
