"""The admin page, which manages accounts and invitations."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from playprint_app.accounts import offboarding
from playprint_app.accounts.access import Admin, FormText
from playprint_app.accounts.new_secrets import derive_secret, is_new_secret
from playprint_app.accounts.repository import list_accounts, list_invitations
from playprint_app.accounts.service import get_user_by_email, invite_user
from playprint_app.accounts.tables import invitations
from playprint_app.db.database import generate_token
from playprint_app.web.pages import Db, redirect, render

router = APIRouter(prefix="/people")


@router.get("")
def show_users(request: Request, db: Db, _admin: Admin, new: str = "") -> Response:
    """List the accounts and invitations, and show the link just created from the nonce `new`."""
    token = derive_secret(request, new)
    return render(
        request,
        "accounts/admin.html",
        link=f"{request.base_url}join/{token}" if is_new_secret(db, invitations, token) else None,
        invitations=list_invitations(db),
        accounts=list_accounts(db),
        owner_ids=offboarding.list_owner_ids(db),
    )


@router.post("")
def create_invitation(
    request: Request,
    db: Db,
    admin: Admin,
    note: Annotated[str, Form(max_length=120)] = "",
    is_admin: Annotated[bool, Form()] = False,
) -> Response:
    """Create an invitation, and redirect to the page that shows its link."""
    nonce = generate_token()
    with db.write() as connection:
        invite_user(connection, is_admin, note.strip(), admin.id, derive_secret(request, nonce))
    return redirect(f"/people?new={nonce}")


@router.post("/invitations/revoke")
def revoke_invitation(db: Db, _admin: Admin, invitation: Annotated[str, Form()]) -> Response:
    """Delete the invitation whose token hash is `invitation`."""
    db.execute_write(invitations.delete().where(invitations.c.token_hash == invitation))
    return redirect("/people")


@router.post("/disable")
def disable_account(db: Db, admin: Admin, email: FormText) -> Response:
    """Disable the account `email`."""
    offboarding.disable_account(db, admin, get_user_by_email(db, email))
    return redirect("/people#accounts")


@router.post("/enable")
def enable_account(db: Db, _admin: Admin, email: FormText) -> Response:
    """Enable the account `email` again."""
    offboarding.enable_account(db, get_user_by_email(db, email))
    return redirect("/people#accounts")


@router.post("/hand-over")
def transfer_ownership(db: Db, _admin: Admin, email: FormText, successor: FormText) -> Response:
    """Give the work of the disabled account `email` to the account `successor`."""
    accounts = get_user_by_email(db, email), get_user_by_email(db, successor)
    offboarding.transfer_ownership(db, *accounts)
    return redirect("/people#accounts")
