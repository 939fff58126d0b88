"""The sharing page, which serves every `Shareable` type."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response

from playprint.core.errors import InputError
from playprint_app.accounts.access import FormText, Researcher, load_row
from playprint_app.accounts.repository import list_colleagues
from playprint_app.accounts.service import share_item, unshare_item
from playprint_app.db.database import Database, Row
from playprint_app.web.pages import Db, redirect, render

router = APIRouter(prefix="/sharing/{section}/{item_id}")


def _load_owned_item(request: Request, db: Db, user: Researcher, section: str, item_id: str) -> Row:
    shareables = request.app.state.shareables
    if section not in shareables:
        raise HTTPException(404, "Only designs, studies and analyses can be shared.")
    return load_row(db, user, shareables[section].table, item_id, owner_only=True)


OwnedItem = Annotated[Row, Depends(_load_owned_item)]


@router.get("")
def show_sharing(request: Request, db: Db, section: str, item: OwnedItem) -> Response:
    """List the colleagues with whom an item is shared."""
    return _render_page(request, db, section, item)


@router.post("")
def add_colleague(
    request: Request, db: Db, user: Researcher, section: str, item: OwnedItem, email: FormText = ""
) -> Response:
    """Share an item with the researcher whose address is `email`."""
    try:
        share_item(db, user, item.id, email)
    except InputError as error:
        return _render_page(request, db, section, item, email, str(error))
    return redirect(f"/sharing/{section}/{item.id}")


@router.post("/remove")
def remove_colleague(
    db: Db, section: str, item: OwnedItem, colleague: Annotated[int, Form(ge=0, lt=2**31)]
) -> Response:
    """Revoke one colleague's access to an item."""
    unshare_item(db, item.id, colleague)
    return redirect(f"/sharing/{section}/{item.id}")


def _render_page(
    request: Request, db: Database, section: str, item: Row, email: str = "", error: str = ""
) -> Response:
    kind = request.app.state.shareables[section]
    return render(
        request,
        "accounts/sharing.html",
        422 if error else 200,
        kind=kind,
        name=getattr(item, kind.name_column),
        item_url=f"/{section}/{item.id}",
        colleagues=list_colleagues(db, item.id),
        email=email,
        error=error,
    )
