"""The task that designs the paper's games by each method and scores them as the paper does."""

import json
from typing import Literal, NamedTuple

import safetensors.torch
import torch

from playprint.designs.reference_designs import HANDMADE_GRID, HANDMADE_PATH
from playprint.designs.requests import DesignRequest, Effort
from playprint.evaluation.scores import compute_type_accuracy, evaluate
from playprint.paper import published as paper
from playprint.paper.classifier import TEST_SIZE, classify
from playprint.paper.published import METHODS, DesignMethod, PaperCase
from playprint.paper.report import build_report_files
from playprint.paper.results import (
    FULL,
    QUICK,
    Accuracies,
    GameResult,
    PaperResults,
    get_game_name,
    get_methods,
    with_noise,
)
from playprint.search.start import Search, start_search
from playprint.simulation.simulator import Simulator

StageKind = Literal["search", "score", "classify"]
# The running time of a search, relative to training one classifier.
SEARCH_COSTS: dict[Effort, int] = {"quick": 3, "standard": 20, "thorough": 80}
# Offsets evaluation seeds from search seeds, so that no game is scored on its training players.
EVALUATION_SEED = 2**20


class ReproductionStage(NamedTuple):
    """One search, scoring or classifier run for one game."""

    kind: StageKind
    case: PaperCase
    method: DesignMethod


class Reproduction:
    """A resumable task whose result is the files of `build_report_files`.

    Args:
        quick: Whether to use the `QUICK` plan instead of `FULL`.
        seed: The seed of the searches, and the offset of the evaluation seeds.
    """

    def __init__(self, quick: bool = False, seed: int = 0) -> None:
        self.plan, self.seed = QUICK if quick else FULL, seed
        self.results = PaperResults(plan=self.plan)
        for setting, design in (paper.HAND_PATH, HANDMADE_PATH), (paper.HAND_GRID, HANDMADE_GRID):
            name = get_game_name(PaperCase(setting), "hand")
            self.results.games[name] = GameResult(design=design)
        self.stages = [
            ReproductionStage(kind, case, method)
            for case in paper.ACCURACIES
            for method in get_methods(case)
            for kind in self._list_stage_kinds(case)
        ]
        search_cost = SEARCH_COSTS[self.plan.effort]
        self._costs = [search_cost if stage.kind == "search" else 1 for stage in self.stages]
        self.stage_index = 0
        self._search: Search | None = None

    def _list_stage_kinds(self, case: PaperCase) -> list[StageKind]:
        classifiers: list[StageKind] = ["classify"] * self.plan.classifier_seeds
        if case.setting.learn and case.noise == 1:
            return ["search", "score", *classifiers]
        return ["score", *classifiers]

    @property
    def progress(self) -> float:
        partial_cost = self._search.progress * self._costs[self.stage_index] if self._search else 0
        return (sum(self._costs[: self.stage_index]) + partial_cost) / sum(self._costs)

    def advance(self) -> None:
        kind, case, method = self.stages[self.stage_index]
        if kind == "search":
            search = self._search = self._search or self._start_search()
            search.advance()
            if search.progress < 1:
                return
            self.results.games[get_game_name(case, method)] = GameResult(design=search.result())
            self._search = None
        elif kind == "score":
            self._score(self.results.get_game(case, method), case.noise)
        else:
            self._classify(self.results.get_game(case, method), case.noise)
        self.stage_index += 1

    def _start_search(self) -> Search:
        _, case, method = self.stages[self.stage_index]
        settings = {
            "preset": "paper",
            "name": f"{case.setting.label}, {case.prior} prior: {METHODS[method].lower()}",
            "rows": case.setting.rows,
            "learn": case.setting.learn,
            "prior": case.prior,
            "method": "variational" if method == "variational" else "exact",
            "objective": "types" if method == "types" else "information",
            "effort": self.plan.effort,
            "seed": self.seed,
        }
        return start_search(DesignRequest.model_validate(settings))

    def _score(self, game: GameResult, noise: float) -> None:
        players, seed = self.plan.scored_players, EVALUATION_SEED + self.seed
        if noise == 1:
            game.scores = evaluate(game.design, players, seed)
            bayes = game.scores.accuracy
        else:
            simulator = Simulator(with_noise(game.design, noise))
            bayes = compute_type_accuracy(simulator, players, torch.Generator().manual_seed(seed))
        game.by_noise[float(noise)] = Accuracies(bayes=bayes)

    def _classify(self, game: GameResult, noise: float) -> None:
        accuracies = game.by_noise[noise]
        seed = EVALUATION_SEED * (2 + len(accuracies.few)) + self.seed
        correct = classify(with_noise(game.design, noise), self.plan.test_players, seed).double()
        accuracies.few.append(float(correct[:TEST_SIZE].mean()))
        accuracies.many.append(float(correct.mean()))

    def checkpoint(self) -> bytes:
        state = [self.stage_index, self.results.model_dump(mode="json")]
        parts = {"notes": json.dumps(state).encode()}
        if self._search:
            parts["search"] = self._search.checkpoint()
        return safetensors.torch.save(
            {name: torch.frombuffer(bytearray(b), dtype=torch.uint8) for name, b in parts.items()}
        )

    def restore(self, checkpoint: bytes) -> None:
        parts = {k: v.numpy().tobytes() for k, v in safetensors.torch.load(checkpoint).items()}
        self.stage_index, results = json.loads(parts["notes"])
        self.results, self._search = PaperResults.model_validate(results), None
        if "search" in parts:
            self._search = self._start_search()
            self._search.restore(parts["search"])

    def result(self) -> dict[str, bytes]:
        return build_report_files(self.results)
