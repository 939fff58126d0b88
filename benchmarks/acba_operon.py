"""Run Operon with the slides' grammar, in a separate environment. Input and output are JSON.

It minimises error and length together, by NSGA-II. Listed constants are input columns, with every
weight 1. With `fit_constants`, Operon instead tunes its constants and weights by
Levenberg-Marquardt. It has no four-way conditional. It computes in float32, so a fit is exact
within a tolerance of 1e-5 of the target's magnitude.
"""

import itertools
import json
import math
import sys
import time
from collections.abc import Callable

import numpy as np
import pyoperon as op

POPULATION_SIZE = 1000
RESTART_EVALUATIONS = 100_000
MAX_DEPTH = 10
LOCAL_ITERATIONS = 10


def run_search(task: dict, seed: int, on_exact: Callable[[list[int]], bool]) -> None:
    """Run until `on_exact`, given the lengths of a generation's exact programs, returns True."""
    table, max_length, fit_constants = (
        np.array(task["table"]),
        task["max_length"],
        task["fit_constants"],
    )
    tolerance = 1e-5 * max(1.0, np.abs(table[:, -1]).max())
    dataset = op.Dataset(np.asfortranarray(table))
    *inputs, target = sorted(dataset.Variables, key=lambda variable: variable.Index)
    hashes = [variable.Hash for variable in inputs]
    problem = op.Problem(dataset)
    problem.TrainingRange = problem.TestRange = op.Range(0, dataset.Rows)
    problem.Target, problem.InputHashes = target, hashes
    symbols = ("Add", "Sub", "Mul", "Div", "Fmin", "Fmax", "Pow", "Variable")
    symbols += ("Constant",) * fit_constants
    iterations = LOCAL_ITERATIONS * fit_constants
    problem.ConfigurePrimitiveSet(sum(int(getattr(op.NodeType, name)) for name in symbols))
    primitives = problem.PrimitiveSet
    creator = op.BalancedTreeCreator(primitives, hashes, 0.0)
    weights = op.UniformIntCoefficientAnalyzer()
    weights.ParameterizeDistribution(1, 1)
    trees = op.UniformLengthTreeInitializer(creator)
    trees.ParameterizeDistribution(3, min(10, max_length))
    trees.MinDepth, trees.MaxDepth = 1, MAX_DEPTH

    # Operon keeps raw pointers, so every component must stay referenced until the run ends.
    mutations = [
        op.ChangeVariableMutation(hashes),
        op.ChangeFunctionMutation(primitives),
        op.ReplaceSubtreeMutation(creator, weights, MAX_DEPTH, max_length),
        op.InsertSubtreeMutation(creator, weights, MAX_DEPTH, max_length),
        op.RemoveSubtreeMutation(primitives),
    ]
    mutation = op.MultiMutation()
    for operator in mutations:
        mutation.Add(operator, 1.0)
    crossover = op.SubtreeCrossover(0.9, MAX_DEPTH, max_length)
    dispatch, metric = op.DispatchTable(), op.RMSE()
    objectives = [op.Evaluator(problem, dispatch, metric, False), op.LengthEvaluator(problem)]
    evaluator = op.MultiEvaluator(problem)
    for objective in objectives:
        evaluator.Add(objective)
    evaluator.Budget = RESTART_EVALUATIONS
    comparison = op.CrowdedComparison()
    selector = op.TournamentSelector(comparison)
    selector.TournamentSize = 5
    tuner = op.LMOptimizer(dispatch, problem, iterations, 0)
    local_search = op.CoefficientOptimizer(tuner)
    offspring = op.BasicOffspringGenerator(
        evaluator, crossover, mutation, selector, selector, local_search
    )
    reinserter = op.KeepBestReinserter(comparison)
    config = op.GeneticAlgorithmConfig(
        generations=10**6, max_evaluations=RESTART_EVALUATIONS, local_iterations=iterations,
        population_size=POPULATION_SIZE, pool_size=POPULATION_SIZE, p_crossover=1.0,
        p_mutation=0.25, epsilon=tolerance, seed=seed,
    )  # fmt: skip
    sorter = op.RankSorter()
    search = op.NSGA2Algorithm(config, problem, trees, weights, offspring, reinserter, sorter)

    def check_front() -> None:
        exact = (model for model in search.BestFront if model.GetFitness(0) <= tolerance)
        if on_exact([model.Genotype.Length for model in exact]):
            evaluator.Budget = 0

    search.Run(op.RandomGenerator(seed), check_front, 1, False)


def solve_task(task: dict) -> list[float]:
    """Return the CPU seconds until a program is exact, and until one is also short enough."""
    start, times = time.process_time(), [math.inf, math.inf]

    def record_lengths(lengths: list[int]) -> bool:
        elapsed = time.process_time() - start
        for index, limit in enumerate((task["max_length"], task["planted_length"])):
            if any(length <= limit for length in lengths):
                times[index] = min(times[index], elapsed)
        return times[1] < math.inf or elapsed >= task["timeout"]

    seeds = itertools.count(1)
    while not record_lengths([]):
        run_search(task, next(seeds), record_lengths)
    return times


if __name__ == "__main__":
    json.dump([solve_task(task) for task in json.load(sys.stdin)], sys.stdout)
