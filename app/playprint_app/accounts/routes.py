"""Routes for signing in, signing out and accepting an invitation."""

import re

from fastapi import APIRouter, HTTPException, Request, Response

from playprint.core.errors import InputError
from playprint_app.accounts import service
from playprint_app.accounts.access import SIGN_IN_COOKIE, FormText
from playprint_app.accounts.devices import get_device_name
from playprint_app.accounts.repository import User
from playprint_app.accounts.throttle import THROTTLED_MESSAGE, Throttle, get_client_ip
from playprint_app.db.database import Database
from playprint_app.web.pages import Db, PostedForm, redirect, render
from playprint_app.web.unsent_forms import read_unsent_form

# A path with an optional query. Anything else could redirect to another site after sign-in.
_LOCAL_URL = re.compile(r"(/|(/[\w.-]+)+)(\?\S*)?")

router = APIRouter()


@router.get("/sign-in")
def show_sign_in_form(request: Request, db: Db) -> Response:
    """Show the sign-in form, or setup instructions if there is no account."""
    if not service.has_users(db):
        return render(request, "accounts/no_accounts.html")
    return render(request, "accounts/sign_in.html", email="", error=None, unsent_form=None)


@router.post("/sign-in")
def sign_in(
    request: Request,
    db: Db,
    form: PostedForm,
    email: FormText = "",
    password: FormText = "",
    next: str = "/",
) -> Response:
    """Verify the credentials, set the cookie, and continue to the page or unsent form `next`."""
    next_url = next if _LOCAL_URL.fullmatch(next) else "/"
    unsent_form = read_unsent_form(form, next_url)

    def reject(status: int, error: str) -> Response:
        values = {"email": email, "error": error, "unsent_form": unsent_form}
        return render(request, "accounts/sign_in.html", status, **values)

    throttle: Throttle = request.app.state.throttle
    throttle_key = (get_client_ip(request), service.normalize_email(email))
    if not throttle.allow_attempt(*throttle_key):
        return reject(429, THROTTLED_MESSAGE)
    try:
        user = service.authenticate_password(db, email, password)
    except InputError as error:
        return reject(403, str(error))
    if user is None:
        return reject(401, "That email and password do not match.")
    throttle.reset_attempts(*throttle_key)
    if unsent_form is None:
        return _complete_sign_in(request, db, user, redirect(next_url))
    request.state.user = user
    page = render(request, "accounts/resend.html", unsent_form=unsent_form)
    return _complete_sign_in(request, db, user, page)


@router.post("/sign-out")
def sign_out(request: Request, db: Db) -> Response:
    """End the current sign-in and delete its cookie."""
    service.sign_out(db, request.cookies.get(SIGN_IN_COOKIE, ""))
    response = redirect("/sign-in")
    response.delete_cookie(SIGN_IN_COOKIE)
    return response


@router.get("/join/{token}")
def show_join_form(request: Request, db: Db, token: str) -> Response:
    """Show the account creation form of an open invitation."""
    _check_invitation(db, token)
    return render(request, "accounts/join.html", email="", error=None)


@router.post("/join/{token}")
def accept_invitation(
    request: Request, db: Db, token: str, email: FormText = "", password: FormText = ""
) -> Response:
    """Create an account from an invitation and sign it in."""
    throttle: Throttle = request.app.state.throttle
    if not throttle.allow_attempt(get_client_ip(request), service.normalize_email(email)):
        return render(request, "accounts/join.html", 429, email=email, error=THROTTLED_MESSAGE)
    try:
        user = service.accept_invitation(db, token, email, password)
    except InputError as error:
        # After a double click, the browser shows only the response to the second request.
        is_used = not service.has_open_invitation(db, token)
        existing_user = service.authenticate_password(db, email, password) if is_used else None
        if existing_user is None:
            _check_invitation(db, token)
            return render(request, "accounts/join.html", 422, email=email, error=error)
        user = existing_user
    throttle.reset_attempts(get_client_ip(request), user.email)
    return _complete_sign_in(request, db, user, redirect("/"))


def _check_invitation(db: Database, token: str) -> None:
    if not service.has_open_invitation(db, token):
        raise HTTPException(404, "This link has been used or has expired.")


def _complete_sign_in(request: Request, db: Database, user: User, response: Response) -> Response:
    response.set_cookie(
        SIGN_IN_COOKIE,
        service.sign_in(db, user, get_device_name(request.headers.get("user-agent", ""))),
        max_age=int(service.SIGN_IN_LIFETIME.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=request.url.scheme == "https",
    )
    return response
