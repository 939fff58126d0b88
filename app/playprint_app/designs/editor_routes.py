"""The board editor. The browser stores the edits, and the server renders and scores them."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel, Field

from playprint.core.caches import cache_per_design
from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.requests import Effort
from playprint.environment.boards import MAX_MOVES, Board
from playprint.environment.grid import MAX_CELLS, OFFSETS, SLIPPING_ACTION
from playprint.environment.lotteries import MAX_OUTCOMES, MAX_PAYOFF
from playprint.evaluation.example_policies import compute_example_policies, compute_example_policy
from playprint.evaluation.scores import preview_scores
from playprint_app.accounts.access import Researcher
from playprint_app.db.database import Database
from playprint_app.designs.access import VisibleDesign, simulation_lock
from playprint_app.designs.draft import DesignDraft
from playprint_app.designs.drawing import compute_max_payoff, draw_board, list_page_numbers
from playprint_app.designs.edits import describe_nodes, describe_rules
from playprint_app.designs.layout.grids import draw_grid
from playprint_app.designs.repository import DesignRecord, get_design
from playprint_app.designs.search_job import start_search_job
from playprint_app.designs.service import MAX_NAME_LENGTH, save_design
from playprint_app.designs.warm_start import build_warm_start_request
from playprint_app.web.forms import label_errors
from playprint_app.web.pages import Db, redirect, render

INSPECTOR_SETTINGS = {
    "maxPayoff": MAX_PAYOFF,
    "maxOutcomes": MAX_OUTCOMES,
    "maxMoves": MAX_MOVES,
    "maxCells": MAX_CELLS,
    "offsets": list(OFFSETS.items()),
    "slippingAction": SLIPPING_ACTION,
}

router = APIRouter(prefix="/designs/{design_id}/edit")


class EditorForm(BaseModel):
    """The editor's form. `sliders` are the simulated player's traits, as fractions of a range."""

    cells: str = "[]"
    board: int = 1
    sliders: list[Annotated[float, Field(ge=0, le=1)]] = []
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    name: Annotated[str, Field(max_length=MAX_NAME_LENGTH)] = ""
    effort: Effort = "standard"

    def get_design_name(self, record: DesignRecord, label: str) -> str:
        """Return the submitted name, or else the name of `record` with `label` as its suffix."""
        suffix = f", {label}"
        stem = record.name.removesuffix(suffix)[: MAX_NAME_LENGTH - len(suffix)]
        return self.name.strip() or stem + suffix


PostedEdits = Annotated[EditorForm, Form()]
_get_original_scores = cache_per_design(preview_scores)


@router.get("")
def show_editor(request: Request, db: Db, record: VisibleDesign, board: int = 1) -> Response:
    """Show the editor at the 1-based `board`."""
    design = get_design(db, record.id)
    context = _build_context(DesignDraft(design), EditorForm(board=board))
    return render(request, "designs/editor.html", record=record, design=design, **context)


@router.post("/view")
def render_draft(request: Request, db: Db, record: VisibleDesign, form: PostedEdits) -> Response:
    """Render the fragments of the editor that depend on the edits."""
    context = _build_context(_load_draft(db, record, form), form)
    return render(request, "designs/_editor_view.html", **context)


@router.post("/score")
def score_draft(request: Request, db: Db, record: VisibleDesign, form: PostedEdits) -> Response:
    """Render approximate scores of the design before and after the edits."""
    draft = _load_draft(db, record, form)
    with simulation_lock:
        before = _get_original_scores(draft.original)
        after = preview_scores(draft.build_design()) if draft.is_changed else before
    context = {"draft": draft, "before": before, "after": after}
    return render(request, "designs/_editor_score.html", 200, **context)


@router.post("/save")
def save_draft(db: Db, user: Researcher, record: VisibleDesign, form: PostedEdits) -> Response:
    """Save the edited boards as a new design."""
    design = _load_draft(db, record, form).build_design(form.get_design_name(record, "edited"))
    with db.write() as connection:
        design_id = save_design(connection, design, user.id)
    return redirect(f"/designs/{design_id}")


@router.post("/optimise")
def optimise_draft(db: Db, user: Researcher, record: VisibleDesign, form: PostedEdits) -> Response:
    """Start a search from the edited boards."""
    name = form.get_design_name(record, "optimised")
    search = build_warm_start_request(_load_draft(db, record, form), name, form.effort)
    return redirect(f"/jobs/{start_search_job(db, user.id, search)}")


def _load_draft(db: Database, record: DesignRecord, form: EditorForm) -> DesignDraft:
    return DesignDraft(get_design(db, record.id), form.cells)


def _build_context(draft: DesignDraft, form: EditorForm) -> dict[str, Any]:
    model = draft.original.model
    numbers, scale = (
        list_page_numbers(len(draft.boards), form.board),
        compute_max_payoff(draft.boards),
    )
    drawings = {n: draw_board(draft.boards[n - 1], scale, model.blocked_moves) for n in numbers}
    board = draft.boards[form.board - 1]
    # The browser has the edits, and needs the values that apply once it has undone them.
    original, nodes = draft.original.boards[form.board - 1], draft.describe_nodes(form.board)
    originals = {node.key: node for node in describe_nodes(original, form.board).values()}
    with label_errors({}):
        single_board = Design(model=model, boards=(board,))
    fractions = dict(zip(model.ranges, form.sliders, strict=False))
    traits = {t: prior.interpolate(fractions.get(t, 0.5)) for t, prior in model.ranges.items()}
    try:
        search, search_error = build_warm_start_request(draft), None
    except InputError as error:
        search, search_error = None, str(error)
    return {
        "model": model,
        "draft": draft,
        "board": form.board,
        "drawings": drawings,
        # A route hides its walls and its start's payoff, so it is edited as a grid.
        "editable_drawing": draw_grid(board, scale, model.blocked_moves)
        if isinstance(board, Board)
        else drawings[form.board],
        "nodes": {location: originals.get(node.key, node) for location, node in nodes.items()},
        "rules": describe_rules(original, form.board),
        "examples": compute_example_policies(single_board),
        "player": compute_example_policy(single_board, 1, "your player", traits, form.seed),
        "search": search,
        "search_error": search_error,
        "INSPECTOR_SETTINGS": INSPECTOR_SETTINGS,
    }
