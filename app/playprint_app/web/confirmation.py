"""A dependency that requires a typed word before data is erased, to prevent accidental clicks."""

from typing import Annotated

from fastapi import Depends, Form

from playprint.core.errors import InputError


def _check_confirmation(confirmation: Annotated[str, Form()] = "") -> None:
    if confirmation.strip().casefold() != "erase":
        raise InputError("Nothing was erased. To go ahead, type the word erase in the box.")


Confirmed = Annotated[None, Depends(_check_confirmation)]
