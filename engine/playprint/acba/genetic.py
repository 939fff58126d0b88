"""Steady-state genetic programming over prefix code.

Parents are selected by tournament. A child comes from subtree crossover or from one of four
mutations, and replaces the loser of another tournament. A child with the same error as an earlier
one is discarded unless it is shorter, which preserves diversity and removes redundant code.
"""

import numpy as np

from playprint.acba.kernels import INF, Floats, Ints, compile_inline, compile_kernel
from playprint.acba.operators import CONDITIONAL, TERMINAL, evaluate_code, get_arity

_TOURNAMENT_SIZE = 3
_SEEN_SLOTS = 2**16
_CONDITIONAL_RATE = 0.04


@compile_kernel
def evolve_population(
    terminals: Floats,
    target: Floats,
    best: Ints,
    best_errors: Floats,
    population_size: int,
    max_steps: int,
    stop_error: float,
    seed: int,
) -> None:
    """Evolve a new population, and update `best` and `best_errors` in place.

    Args:
        terminals: The constants and variables, of shape (terminals, rounds).
        target: The values to reproduce, of shape (rounds,).
        best: The fittest prefix code of each length, of shape (max_length + 1, max_length).
        best_errors: The sum of squared errors of each row of `best`.
        population_size: The number of programs in the population.
        max_steps: The maximum number of evaluations.
        stop_error: The run ends five generations after a program reaches this error.
        seed: The seed of Numba's generator in this thread.
    """
    np.random.seed(seed)
    max_length, terminal_count = best.shape[1], len(terminals)
    cells = np.concatenate((terminals, np.empty((max_length, len(target)))))
    population = np.empty((population_size, max_length), np.int32)
    lengths, errors = np.zeros(population_size, np.int32), np.full(population_size, INF)
    child, stack = np.empty(6 * max_length + 32, np.int32), np.empty(max_length, np.int32)
    seen, seen_lengths = np.full(_SEEN_SLOTS, -1.0), np.zeros(_SEEN_SLOTS, np.int8)
    step = 0
    while step < max_steps:
        if step < population_size:
            function_count = _sample_index(min(max_length // 2, 4) + 1)
            length = _sample_subtree(child, 0, function_count, terminal_count)
        else:
            length = _write_offspring(population, lengths, errors, child, terminal_count)
        if length > max_length:
            continue
        out, error = evaluate_code(child, length, cells, terminal_count, stack), 0.0
        for row in range(len(target)):
            error += (cells[out, row] - target[row]) ** 2
        error = error if error < INF else INF
        step += 1
        if error < best_errors[length]:
            best_errors[length] = error
            _copy_code(child, 0, best[length], 0, length)
            if error <= stop_error:
                max_steps = min(max_steps, step + 5 * population_size)  # steps to shorten it
        rounded = np.float32(max(error, stop_error))
        slot = (np.int64(rounded.view(np.int32)) * 0x9E3779B1 >> 16) % _SEEN_SLOTS
        is_known = seen[slot] == rounded and seen_lengths[slot] <= length
        if not is_known:
            seen[slot], seen_lengths[slot] = rounded, length
        if step <= population_size or (not is_known and error < INF):
            index = step - 1 if step <= population_size else _run_tournament(errors, lengths, False)
            _copy_code(child, 0, population[index], 0, length)
            lengths[index], errors[index] = length, error


@compile_inline
def _write_offspring(
    population: Ints, lengths: Ints, errors: Floats, child: Ints, terminal_count: int
) -> int:
    """Write to `child` the offspring of one or two tournament winners, and return its length."""
    winner = _run_tournament(errors, lengths, True)
    parent, length = population[winner], lengths[winner]
    start = _sample_index(length)
    end, draw = _find_end(parent, start), np.random.random()
    cursor = _copy_code(parent, 0, child, 0, start)
    if draw < 0.35:  # crossover
        mate = _run_tournament(errors, lengths, True)
        cursor = _copy_subtree(population[mate], _sample_index(lengths[mate]), child, cursor)
    elif draw < 0.55:  # subtree mutation
        cursor = _sample_subtree(child, cursor, _sample_index(3), terminal_count)
    elif draw < 0.75 and parent[start] != CONDITIONAL:  # point mutation
        offset, count = (0, CONDITIONAL) if parent[start] < TERMINAL else (TERMINAL, terminal_count)
        child[cursor] = offset + _sample_index(count)
        cursor, end = cursor + 1, start + 1
    elif draw < 0.93:  # insertion of a parent node
        op = _sample_function()
        child[cursor], kept = op, _sample_index(get_arity(op))
        cursor += 1
        for operand in range(get_arity(op)):
            if operand == kept:
                cursor = _copy_code(parent, start, child, cursor, end - start)
            else:
                cursor = _sample_subtree(child, cursor, int(_sample_index(4) == 0), terminal_count)
    else:  # hoist mutation
        cursor = _copy_subtree(parent, start + _sample_index(end - start), child, cursor)
    return _copy_code(parent, end, child, cursor, length - end)


@compile_inline
def _run_tournament(errors: Floats, lengths: Ints, select_best: bool) -> int:
    selected = _sample_index(len(errors))
    for _ in range(_TOURNAMENT_SIZE - 1):
        candidate = _sample_index(len(errors))
        is_better = (errors[candidate], lengths[candidate]) < (errors[selected], lengths[selected])
        if is_better == select_best:
            selected = candidate
    return selected


@compile_inline
def _sample_subtree(code: Ints, cursor: int, function_count: int, terminal_count: int) -> int:
    """Write a random subtree with `function_count` functions, and return the new cursor."""
    open_operands = 1
    while open_operands:
        if function_count and _sample_index(open_operands) == 0:
            code[cursor], function_count = _sample_function(), function_count - 1
        else:
            code[cursor] = TERMINAL + _sample_index(terminal_count)
        open_operands += get_arity(code[cursor]) - 1
        cursor += 1
    return cursor


@compile_kernel
def _sample_function() -> int:
    return CONDITIONAL if np.random.random() < _CONDITIONAL_RATE else _sample_index(CONDITIONAL)


@compile_inline
def _find_end(code: Ints, start: int) -> int:
    open_operands = 1
    while open_operands:
        open_operands += get_arity(code[start]) - 1
        start += 1
    return start


@compile_inline
def _copy_code(source: Ints, start: int, destination: Ints, cursor: int, count: int) -> int:
    for step in range(count):
        destination[cursor + step] = source[start + step]
    return cursor + count


@compile_inline
def _copy_subtree(source: Ints, start: int, destination: Ints, cursor: int) -> int:
    return _copy_code(source, start, destination, cursor, _find_end(source, start) - start)


@compile_kernel
def _sample_index(limit: int) -> int:
    return int(np.random.random() * limit)
