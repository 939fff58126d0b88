"""Every built-in player model by plain recursion on numbers, to check the solvers against."""

import math
from functools import cache


class ReferencePlayer:
    def __init__(self, model, board, traits):
        self.model, self.board, self.traits = model, board, traits
        self.table = board.compile_transitions(model.blocked_moves)
        self.has_totals = model.player_model == "cumulative_payoff"
        self.compute_q = cache(self.compute_q)

    def compute_utility(self, payoff):
        x, traits = (
            (payoff - self.traits.get("reference", 0)) / self.model.payoff_scale,
            self.traits,
        )
        if aversion := traits.get("risk_aversion"):
            return (1 - math.exp(-aversion * x)) / aversion
        if x >= 0:
            return x ** traits.get("gain_curvature", 1)
        return -traits.get("loss_aversion", 1) * (-x) ** traits.get("loss_curvature", 1)

    def compute_weight(self, p):
        c, p = self.traits.get("probability_weighting", 1), round(p, 9)
        if self.model.weighting == "prelec":
            return p and math.exp(-(abs(math.log(p)) ** c))
        return p**c / (p**c + (1 - p) ** c) ** (1 / c)

    def evaluate_lottery(self, pairs):
        if "variance_aversion" in self.traits:
            mean = sum(x * p for x, p in pairs)
            variance = sum((x - mean) ** 2 * p for x, p in pairs)
            return mean - self.traits["variance_aversion"] * variance
        value = 0
        for sign in 1, -1:
            tail = 0
            for x, p in sorted(((sign * x, p) for x, p in pairs if sign * x > 0), reverse=True):
                value += sign * x * (self.compute_weight(tail + p) - self.compute_weight(tail))
                tail += p
        return value

    def compute_arrival(self, node, horizon, total):
        """Return the value of entering `node` with `horizon` moves still to come."""
        lottery, discount = zip(*self.board.lotteries[node], strict=True), self.traits["discount"]

        def compute_value(new_total):
            return (
                max(self.compute_q(node, horizon, new_total).values(), default=0) if horizon else 0
            )

        if not self.has_totals:
            reward = self.evaluate_lottery([(self.compute_utility(x), p) for x, p in lottery])
            return reward + discount * compute_value(0)
        weight = 1 - discount if horizon else 1
        return self.evaluate_lottery(
            [
                (weight * self.compute_utility(total + x) + discount * compute_value(total + x), p)
                for x, p in lottery
            ]
        )

    def compute_q(self, node, horizon, total):
        q_values = {}
        for action in self.table.topology.get_options(node):
            outcomes = self.table.get_outcomes(node, action)
            arrivals = [(self.compute_arrival(end, horizon - 1, total), p) for end, p in outcomes]
            q_values[action] = self.evaluate_lottery(arrivals)
        return q_values

    def compute_probability(self, move, total):
        node, traits = self.table.topology.nodes[move.location], self.traits
        is_finite = self.model.planning == "finite"
        horizon = self.board.moves - move.move + 1 if is_finite else 60
        depth, fraction = divmod(min(horizon, traits.get("depth", horizon)), 1)
        shallow = self.compute_q(node, int(depth), total)
        deep = self.compute_q(node, int(depth) + 1, total) if fraction else shallow
        logits = {
            action: (q + fraction * (deep[action] - q)) / traits["noise"]
            + traits["stay_bias"] * (action == "stay")
            for action, q in shallow.items()
        }
        odds = {action: math.exp(logit - max(logits.values())) for action, logit in logits.items()}
        lapse = traits["lapse"]
        return (1 - lapse) * odds[move.action] / sum(odds.values()) + lapse / len(odds)

    def compute_likelihood(self, path, total=0):
        """Return the probability of the actions of `path`, over all sequences of payoffs."""
        probability = self.compute_probability(path[0], total)
        if len(path) == 1:
            return probability
        lottery = self.board.lotteries[self.table.topology.nodes[path[1].location]]
        draws = zip(*lottery, strict=True) if self.has_totals else [(0, 1)]
        return probability * sum(p * self.compute_likelihood(path[1:], total + x) for x, p in draws)
