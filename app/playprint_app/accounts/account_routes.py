"""The account page: password changes, active sign-ins and shared items."""

from fastapi import APIRouter, Request, Response

from playprint.core.errors import InputError
from playprint_app.accounts import service
from playprint_app.accounts.access import SIGN_IN_COOKIE, FormText, Researcher
from playprint_app.accounts.repository import User, list_shared_items, list_sign_ins
from playprint_app.accounts.tables import sign_ins
from playprint_app.accounts.throttle import THROTTLED_MESSAGE, Throttle, get_client_ip
from playprint_app.db.database import Database
from playprint_app.web.pages import Db, redirect, render

router = APIRouter(prefix="/account")


@router.get("")
def show_account(request: Request, db: Db, user: Researcher, changed: bool = False) -> Response:
    """Show the account page."""
    return _render_page(request, db, user, changed=changed)


@router.post("")
def change_password(
    request: Request, db: Db, user: Researcher, current: FormText = "", password: FormText = ""
) -> Response:
    """Change the password after verifying the current one."""
    throttle: Throttle = request.app.state.throttle
    if not throttle.allow_attempt(get_client_ip(request), user.email):
        return _render_page(request, db, user, 429, THROTTLED_MESSAGE)
    if service.authenticate_password(db, user.email, current) is None:
        return _render_page(request, db, user, 422, "Current password: that is not it.")
    throttle.reset_attempts(get_client_ip(request), user.email)
    try:
        service.change_password(db, user, password, request.cookies[SIGN_IN_COOKIE])
    except InputError as error:
        return _render_page(request, db, user, 422, str(error))
    return redirect("/account?changed=true")


@router.post("/sign-ins/revoke")
def revoke_sign_ins(request: Request, db: Db, user: Researcher, only: FormText = "") -> Response:
    """Revoke the sign-in whose token hash is `only`, or all but the current one."""
    delete = service.delete_other_sign_ins(user, request.cookies[SIGN_IN_COOKIE])
    db.execute_write(delete.where(sign_ins.c.token_hash == only) if only else delete)
    return redirect("/account")


def _render_page(
    request: Request,
    db: Database,
    user: User,
    status: int = 200,
    error: str | None = None,
    changed: bool = False,
) -> Response:
    return render(
        request,
        "accounts/account.html",
        status,
        error=error,
        changed=changed,
        sign_ins=list_sign_ins(db, user),
        current_token_hash=service.hash_token(request.cookies[SIGN_IN_COOKIE]),
        shared_items=list_shared_items(db, user, request.app.state.shareables.values()),
    )
