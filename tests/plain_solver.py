"""A slow second opinion, built from `P` alone with sets and dense matrices."""

from collections import Counter
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np

from rodeo_env import RodeoEnv


class PlainModel:
    def __init__(self, game):
        self.game, self.P = game, dict(RodeoEnv(**game.keywords).P)
        size = len(self.P)
        self.moves, self.costs = np.zeros((size, game.n_actions, size)), np.zeros((size, game.n_actions))
        for state, actions in self.P.items():
            for action, outcomes in actions.items():
                for chance, onward, reward, _ in outcomes:
                    self.moves[state, action, onward] += chance
                    self.costs[state, action] -= chance * reward
        self.penned = np.array([self.costs[state, 0] == 0 and state < game.n_states for state in range(size)])

    def sure_states(self):
        """The states from which some policy pens the bull with probability 1, and one such policy."""
        kept = set(self.P)
        while True:
            policy = dict.fromkeys(np.flatnonzero(self.penned).tolist(), 0)
            grew = True
            while grew:
                grew = False
                for state in kept - set(policy):
                    for action, outcomes in self.P[state].items():
                        targets = {onward for _, onward, _, _ in outcomes}
                        if state not in policy and targets <= kept and not targets.isdisjoint(policy):
                            policy[state], grew = action, True
            if set(policy) == kept:
                return policy
            kept = set(policy)

    def t_star(self):
        """By policy iteration."""
        policy = self.sure_states()
        states = np.array([state for state in sorted(policy) if not self.penned[state]], int)
        actions = np.array([policy[state] for state in states], int)
        values = np.where(self.penned, 0.0, np.inf)
        while len(states):
            values[states] = np.linalg.solve(
                np.eye(len(states)) - self.moves[states, actions][:, states], np.ones(len(states))
            )
            finite = np.isfinite(values)
            q = 1 + self.moves[states] @ np.where(finite, values, 0)
            q[self.moves[states] @ ~finite > 0] = np.inf
            better = q.min(axis=1) < values[states] - 1e-9
            if not better.any():
                break
            actions[better] = q.argmin(axis=1)[better]
        return values[: self.game.n_states]

    def in_decimals(self, discount):
        """By policy iteration with 80 digits, which is enough for values that floats cannot solve for."""
        policy = self.sure_states() if discount is None else dict.fromkeys(self.P, 0)
        ended = {state for state in policy if self.penned[state] or state == self.game.n_states}
        gamma, values = Decimal(discount or 1), dict.fromkeys(ended, Decimal(0))

        def row_of(state, action):
            outcomes, row = self.P[state][action], Counter()
            total = sum(Decimal(outcome[0]) for outcome in outcomes)
            for chance, onward, reward, _ in outcomes:
                row["cost"] -= Decimal(chance) / total * Decimal(reward)
                row[onward] += gamma * Decimal(chance) / total
            return row

        def worth(row):
            return sum(share * (1 if key == "cost" else values.get(key, Decimal("inf"))) for key, share in row.items())

        with localcontext(prec=80):
            choices = {state: [row_of(state, action) for action in self.P[state]] for state in set(policy) - ended}
            while True:
                rows, removed = {state: choices[state][policy[state]].copy() for state in choices}, []
                while rows:
                    state, row = rows.popitem()
                    leaving = 1 - row.pop(state, 0)
                    removed.append((state, {key: share / leaving for key, share in row.items()}))
                    for other in rows.values():
                        if share := other.pop(state, 0):
                            other.update({key: share * each for key, each in removed[-1][1].items()})
                for state, row in reversed(removed):
                    values[state] = worth(row)
                costs = {state: list(map(worth, choices[state])) for state in choices}
                better = [state for state in choices if min(costs[state]) < values[state] - Decimal("1e-20")]
                if not better:
                    return np.array([float(values.get(state, np.inf)) for state in range(self.game.n_states)])
                policy |= {state: costs[state].index(min(costs[state])) for state in better}

    def best_chances(self):
        chances = self.penned.astype(float)
        while np.abs((onward := (self.moves @ chances).max(axis=1)) - chances).max() > 1e-13:
            chances = onward
        return chances[: self.game.n_states]

    def best_cost(self, discount, horizon):
        values = np.zeros(len(self.P))
        for _ in range(horizon):
            values = (self.costs + discount * self.moves @ values).min(axis=1)
        return values[: self.game.n_states]

    def returns(self, weights, discount, horizon):
        chain, rewards = np.einsum("sa,sat->st", weights, self.moves), -(weights * self.costs).sum(axis=1)
        values = np.zeros(len(self.P))
        for _ in range(horizon):
            values = rewards + discount * chain @ values
        return values

    def can_pen_within(self, limit):
        near = self.penned
        for _ in range(limit):
            near = (self.moves @ near).any(axis=1)
        return near[self.game.start]

    def best_capped(self, limit):
        values = np.zeros(len(self.P))
        for _ in range(limit):
            values = ~self.penned * (1 + (self.moves @ values).min(axis=1))
        return values[: self.game.n_states]

    def follow(self, weights, limit):
        """From the start, the capped rounds, the pen rate, and the chances of ever penning and of a crush."""
        chain = np.einsum("sa,sat->st", weights, self.moves)
        here, rounds = np.eye(len(chain))[self.game.start], 0.0
        for _ in range(limit):
            rounds += here @ ~self.penned
            here = here @ chain
        for _ in range(30):
            chain = chain @ chain
            chain /= chain.sum(axis=1, keepdims=True)
        ever = chain[self.game.start]
        return rounds, here @ self.penned, ever @ self.penned, ever[self.game.n_states :].sum()

    def in_fractions(self, weights):
        """From the start, with no rounding: the rounds until the game is decided, and the chance of penning."""
        hopeful = np.flatnonzero((self.best_chances() > 0) & ~self.penned).tolist()
        rows = {}
        for state in hopeful:
            shares, row = [Fraction(weight) for weight in weights[state]], Counter(rounds=Fraction(1))
            for action, outcomes in self.P[state].items():
                for _, onward, _, _ in outcomes:
                    row["penned" if self.penned[onward] else onward] += shares[action] / sum(shares) / len(outcomes)
            rows[state] = row
        for state in sorted(hopeful, key=lambda state: state == self.game.start):
            leaving = 1 - rows[state].pop(state, 0)
            removed = {key: value / leaving for key, value in rows.pop(state).items()}
            for row in rows.values():
                share = row.pop(state, 0)
                row.update({key: share * value for key, value in removed.items()})
        return float(removed["rounds"]), removed["penned"]
