"""The declaration through which a feature contributes to the application."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import sqlalchemy as sa

if TYPE_CHECKING:  # not `lazy`, because `dataclass` evaluates annotations
    from fastapi import APIRouter, Request, Response
    from starlette.routing import Route

    from playprint_app.jobs.kinds import JobKind

# Erases what a feature has derived from a participant, given the participant's id. It runs in the
# withdrawal's transaction, with the study locked and before the participant's row is erased.
type WithdrawalHandler = Callable[[sa.Connection, int], None]
type WithdrawalHandlers = Sequence[WithdrawalHandler]
# Renders the error page of a request with this HTTP status, or returns None for the default page.
type ErrorRenderer = Callable[[Request, int], Response | None]


class ShareRule(NamedTuple):
    """A condition under which a row of `shares` grants access to rows of the same owner.

    Attributes:
        table: The table whose rows become accessible.
        condition: True for a row of `table` and a row of `shares` that grants access to it.
    """

    table: sa.Table
    condition: sa.ColumnElement[bool]


class Shareable(NamedTuple):
    """A type of item that has a sharing page.

    Attributes:
        section: The first segment of the URLs of these items.
        noun: What the page calls one item.
        table: The table that stores the items.
        name_column: The column of `table` that holds an item's display name.
        rights: The sentence that tells the owner what a colleague will be able to do.
    """

    section: str
    noun: str
    table: sa.Table
    name_column: str
    rights: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Feature:
    """Everything that one feature contributes. `composition.FEATURES` lists the features.

    The callable fields return names from `lazy` imports, so that a process loads only what it uses:
    a backup loads neither routes nor PyTorch, and a worker loads no routes.

    Attributes:
        tables: The module that defines the feature's tables.
        shareables: The types of item that an owner can share.
        share_rules: The access that shares grant. A table without a rule is never shared.
        withdrawal_handlers: Called for each participant who withdraws.
        routers: Returns the routers and plain routes, in matching order.
        error_renderers: Returns the functions that replace the error page for its URLs.
        job_types: Returns the job types that workers run.
        template_filters: Returns Jinja filters, each exposed under its `__name__`.
        template_globals: Returns Jinja globals by name.
    """

    tables: ModuleType | None = None
    shareables: Sequence[Shareable] = ()
    share_rules: Sequence[ShareRule] = ()
    withdrawal_handlers: WithdrawalHandlers = ()
    routers: Callable[[], Iterable[APIRouter | Route]] = tuple
    error_renderers: Callable[[], Iterable[ErrorRenderer]] = tuple
    job_types: Callable[[], Iterable[JobKind]] = tuple
    template_filters: Callable[[], Iterable[Callable[..., Any]]] = tuple
    template_globals: Callable[[], Mapping[str, object]] = dict
