"""The results and the weights that ship with the library's designs."""

import pytest
import torch

from playprint import InputError, TrainedPosterior, load_library_design
from playprint.designs.library import (
    LIBRARY_DIRECTORY,
    LIBRARY_KEYS,
    OPTIMISED_KEYS,
    load_library_results,
    read_library_weights,
)
from playprint.designs.requests import DesignRequest
from playprint.evaluation.comparison import GambleComparison
from playprint.evaluation.scores import Scores

MAX_LIBRARY_BYTES = 6_000_000


def list_built_keys(suffix):
    return [key for key in LIBRARY_KEYS if (LIBRARY_DIRECTORY / f"{key}{suffix}").exists()]


@pytest.mark.parametrize("key", list_built_keys(".safetensors"))
def test_weights_belong_to_the_design(key):
    design, weights = load_library_design(key), read_library_weights(key)
    assert TrainedPosterior.from_bytes(design, weights).summary([]).traits


@pytest.mark.parametrize("key", list_built_keys(".results.json"))
def test_results_belong_to_the_design(key):
    design, results = load_library_design(key), load_library_results(key)
    assert results["fingerprint"] == design.fingerprint
    assert GambleComparison(**results["comparison"]).design.fingerprint == design.fingerprint
    assert Scores(**results["scores"]).unexplained_by_trait.keys() == design.model.ranges.keys()


def test_shipped_posterior_reaches_the_stored_score():
    design = load_library_design("lanes")
    trained = TrainedPosterior.from_bytes(design, read_library_weights("lanes"))
    prior, generator = trained.prior, torch.Generator().manual_seed(1)
    truth = prior.sample_positions(4000, generator)
    plays = trained.choice_table.simulate_plays(prior.compute_traits(truth), generator).rows
    errors = trained.compute_estimates(plays).mean - prior.compute_values(truth)
    expected = load_library_results("lanes")["scores"]["squared_error"]["value"]
    assert float(errors[:, prior.targets].square().sum(1).mean()) == pytest.approx(
        expected, rel=0.15
    )


@pytest.mark.parametrize("key", OPTIMISED_KEYS)
def test_optimised_design_has_the_default_traits_and_can_be_searched_again(key):
    design = load_library_design(key)
    assert (design.total_moves, design.model.traits) == (40, DesignRequest().model.traits)
    request = DesignRequest(**design.provenance["request"])
    assert (request.model, request.adaptive) == (design.model, "adaptive" in key)


def test_library_stays_small():
    assert sum(path.stat().st_size for path in LIBRARY_DIRECTORY.iterdir()) < MAX_LIBRARY_BYTES


def test_unknown_key_is_rejected_with_the_valid_keys():
    with pytest.raises(InputError, match="no design 'maze'; use lanes"):
        load_library_design("maze")
