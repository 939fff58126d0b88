"""Writes the library's files. Run it with `make library`, from a checkout."""

import json
from typing import Annotated

import torch
import typer

from playprint.amortized.training import Training
from playprint.core.caches import cache_per_design
from playprint.core.tasks import finish
from playprint.designs.library import (
    LIBRARY_DIRECTORY,
    LIBRARY_KEYS,
    OPTIMISED_KEYS,
    load_library_design,
    load_library_results,
    read_library_weights,
)
from playprint.designs.requests import DesignRequest
from playprint.evaluation.comparison import ComparisonTask
from playprint.evaluation.scores import evaluate
from playprint.search.start import start_search
from playprint_app.designs.preparation_jobs import list_scoring_inputs

# Several designs share a model, and so the scores of the hand-made grid.
_evaluate_cached = cache_per_design(evaluate)


def build_library(
    keys: Annotated[list[str] | None, typer.Argument(help="By default, all designs")] = None,
    search: Annotated[bool, typer.Option(help="Repeat the searches of optimised designs")] = True,
    missing: Annotated[bool, typer.Option(help="Only write the files that do not exist")] = False,
) -> None:
    """Design, score, compare and train the library's designs."""
    # The comparisons of other designs read the results of the gambles.
    for key in sorted(keys or LIBRARY_KEYS, key=lambda key: not key.endswith("gambles")):
        typer.echo(key)
        if search and not missing and key in OPTIMISED_KEYS:
            write_design(key)
        if not (missing and load_library_results(key)):
            write_results(key)
        if not (missing and read_library_weights(key)):
            write_weights(key)


def write_design(key: str) -> None:
    """Replace the design `key` by the result of the request that its provenance records."""
    previous = load_library_design(key)
    settings = (previous.provenance or {})["request"]
    design = finish(start_search(DesignRequest.model_validate(settings)))
    design.model_copy(update={"name": previous.name}).save(LIBRARY_DIRECTORY / f"{key}.json")
    load_library_design.cache_clear()


def write_results(key: str) -> None:
    """Write what the scoring and comparison jobs would store for the design `key`."""
    design = load_library_design(key)
    scores, baseline = (_evaluate_cached(*inputs) for inputs in list_scoring_inputs(design))
    results = {"scores": scores, "baseline": baseline, "comparison": finish(ComparisonTask(design))}
    content = {name: result.model_dump(mode="json") for name, result in results.items()}
    text = json.dumps({"fingerprint": design.fingerprint} | content)
    (LIBRARY_DIRECTORY / f"{key}.results.json").write_text(f"{text}\n", encoding="utf-8")
    load_library_results.cache_clear()


def write_weights(key: str) -> None:
    """Train the posterior of the design `key`, and write it in half precision."""
    trained = finish(Training(load_library_design(key)))
    (LIBRARY_DIRECTORY / f"{key}.safetensors").write_bytes(trained.to_bytes(torch.half))


if __name__ == "__main__":
    typer.run(build_library)
