"""A slow second opinion, built from `P` alone with sets and dense matrices."""

from collections import Counter
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np

from rodeo_env import RodeoEnv


class PlainModel:
    """A game as dense arrays: `moves` by state, action and next state, and `costs` by state and action."""

    def __init__(self, game):
        self.game = game
        self.P = dict(RodeoEnv(**game.keywords).P)
        size = len(self.P)
        self.moves = np.zeros((size, game.n_actions, size))
        self.costs = np.zeros((size, game.n_actions))
        for state, actions in self.P.items():
            for action, outcomes in actions.items():
                for chance, next_state, reward, _ in outcomes:
                    self.moves[state, action, next_state] += chance
                    self.costs[state, action] -= chance * reward
        self.penned = np.array([self.costs[state, 0] == 0 and state < game.n_states for state in range(size)])

    def sure_states(self):
        """Return a dict from each state where the bull can be penned with probability 1 to an action that does so."""
        kept = set(self.P)
        while True:
            policy = dict.fromkeys(np.flatnonzero(self.penned).tolist(), 0)
            grew = True
            while grew:
                grew = False
                for state in kept - set(policy):
                    for action, outcomes in self.P[state].items():
                        targets = {next_state for _, next_state, _, _ in outcomes}
                        if state not in policy and targets <= kept and not targets.isdisjoint(policy):
                            policy[state] = action
                            grew = True
            if set(policy) == kept:
                return policy
            kept = set(policy)

    def t_star(self):
        """Return T* for every state, by policy iteration."""
        policy = self.sure_states()
        states = np.array([state for state in sorted(policy) if not self.penned[state]], int)
        actions = np.array([policy[state] for state in states], int)
        values = np.where(self.penned, 0.0, np.inf)
        while len(states):
            chain = self.moves[states, actions][:, states]
            values[states] = np.linalg.solve(np.eye(len(states)) - chain, np.ones(len(states)))
            finite = np.isfinite(values)
            q = 1 + self.moves[states] @ np.where(finite, values, 0)
            q[self.moves[states] @ ~finite > 0] = np.inf
            better = q.min(axis=1) < values[states] - 1e-9
            if not better.any():
                break
            actions[better] = q.argmin(axis=1)[better]
        return values[: self.game.n_states]

    def in_decimals(self, discount):
        """Return the optimal values by policy iteration with 80 digits, enough where floats cannot solve for them."""
        policy = self.sure_states() if discount is None else dict.fromkeys(self.P, 0)
        ended = {state for state in policy if self.penned[state] or state == self.game.n_states}
        gamma = Decimal(discount or 1)
        values = dict.fromkeys(ended, Decimal(0))

        def row_of(state, action):
            """Return the expected cost under the key "cost", and the discounted chance of each next state."""
            outcomes = self.P[state][action]
            total = sum(Decimal(outcome[0]) for outcome in outcomes)
            row = Counter()
            for chance, next_state, reward, _ in outcomes:
                row["cost"] -= Decimal(chance) / total * Decimal(reward)
                row[next_state] += gamma * Decimal(chance) / total
            return row

        def value_of(row):
            return sum(share * (1 if key == "cost" else values.get(key, Decimal("inf"))) for key, share in row.items())

        with localcontext(prec=80):
            choices = {state: [row_of(state, action) for action in self.P[state]] for state in set(policy) - ended}
            while True:
                rows = {state: choices[state][policy[state]].copy() for state in choices}
                eliminated = [(state, _eliminate(rows, state)) for state in reversed(choices)]
                for state, row in reversed(eliminated):
                    values[state] = value_of(row)
                costs = {state: list(map(value_of, choices[state])) for state in choices}
                better = [state for state in choices if min(costs[state]) < values[state] - Decimal("1e-20")]
                if not better:
                    return np.array([float(values.get(state, np.inf)) for state in range(self.game.n_states)])
                policy |= {state: costs[state].index(min(costs[state])) for state in better}

    def best_chances(self):
        """Return the best chance of ever penning the bull, from every state."""
        chances = self.penned.astype(float)
        while True:
            improved = (self.moves @ chances).max(axis=1)
            if np.abs(improved - chances).max() <= 1e-13:
                return chances[: self.game.n_states]
            chances = improved

    def best_cost(self, discount, horizon):
        """Return minus the best expected return, from every state."""
        values = np.zeros(len(self.P))
        for _ in range(horizon):
            values = (self.costs + discount * self.moves @ values).min(axis=1)
        return values[: self.game.n_states]

    def returns(self, weights, discount, horizon):
        """Return the expected return from every state, for a policy's probabilities by state and action."""
        chain = np.einsum("sa,sat->st", weights, self.moves)
        rewards = -(weights * self.costs).sum(axis=1)
        values = np.zeros(len(self.P))
        for _ in range(horizon):
            values = rewards + discount * chain @ values
        return values

    def can_pen_within(self, limit):
        """Return whether there is any chance of penning the bull from the start within this many rounds."""
        can_pen = self.penned
        for _ in range(limit):
            can_pen = (self.moves @ can_pen).any(axis=1)
        return can_pen[self.game.start]

    def best_capped(self, limit):
        """Return the least expected rounds from every state, where a crush costs all the rounds that are left."""
        values = np.zeros(len(self.P))
        for _ in range(limit):
            values = ~self.penned * (1 + (self.moves @ values).min(axis=1))
        return values[: self.game.n_states]

    def follow(self, weights, limit):
        """Return a policy's capped rounds, pen rate, chance of ever penning and chance of a crush, from the start."""
        chain = np.einsum("sa,sat->st", weights, self.moves)
        distribution = np.eye(len(chain))[self.game.start]
        rounds = 0.0
        for _ in range(limit):
            rounds += distribution @ ~self.penned
            distribution = distribution @ chain
        for _ in range(30):
            chain = chain @ chain
            chain /= chain.sum(axis=1, keepdims=True)
        long_run = chain[self.game.start]
        return rounds, distribution @ self.penned, long_run @ self.penned, long_run[self.game.n_states :].sum()

    def in_fractions(self, weights):
        """Return a policy's rounds until the game is decided and its chance of penning, from the start, unrounded."""
        hopeful = np.flatnonzero((self.best_chances() > 0) & ~self.penned).tolist()
        rows = {}
        for state in hopeful:
            shares = [Fraction(weight) for weight in weights[state]]
            row = Counter(rounds=Fraction(1))
            for action, outcomes in self.P[state].items():
                for _, next_state, _, _ in outcomes:
                    key = "penned" if self.penned[next_state] else next_state
                    row[key] += shares[action] / sum(shares) / len(outcomes)
            rows[state] = row
        with_start_last = sorted(hopeful, key=lambda state: state == self.game.start)
        for state in with_start_last:
            last_row = _eliminate(rows, state)
        return float(last_row["rounds"]), last_row["penned"]


def _eliminate(rows, state):
    """Remove a state's row, substitute it into the others, and return it without its jump to itself."""
    row = rows.pop(state)
    leaving = 1 - row.pop(state, 0)
    row = {key: value / leaving for key, value in row.items()}
    for other_row in rows.values():
        share = other_row.pop(state, 0)
        if share:
            other_row.update({key: share * value for key, value in row.items()})
    return row
