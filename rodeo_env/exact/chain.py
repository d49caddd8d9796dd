"""The Markov chain that a policy makes of a game, over the states that it can reach."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rodeo_env.exact.linear import LeakyChain, can_reach
from rodeo_env.exact.policies import ActionChances
from rodeo_env.exact.transitions import as_matrix, is_finished, successors
from rodeo_env.game import Game
from rodeo_env.memory import require_memory

BYTES_PER_STATE, BYTES_PER_MOVE = 200, 200  # the solves hold several copies of the matrix
CHECKED_STATES = 4096
NEGLIGIBLE = 1e-18


@dataclass(frozen=True, eq=False)
class Chain:
    """Arrays run over `states`, the unfinished states that the policy can reach."""

    states: np.ndarray
    start: np.ndarray
    weights: np.ndarray  # the chance of each action
    moves: sparse.csr_array  # the chance of each next state that is unfinished
    penned: np.ndarray  # the chance that this round pens the bull
    crushed: np.ndarray

    @classmethod
    def explore(cls, game: Game, policy: ActionChances, starts: np.ndarray) -> "Chain":
        """Follow a policy from `starts`, which are equally likely."""
        require_room(game, 1)
        seen = np.zeros(game.n_states + 1, bool)
        layers: list[tuple[np.ndarray, ...]] = []
        frontier = starts
        while len(frontier):
            seen[frontier] = True
            weights = _ask_twice(policy, frontier)
            if not layers:
                require_room(game, np.count_nonzero(weights) / len(weights))
            counts, targets, chances = successors(game, frontier, weights)
            layers.append((frontier, weights, counts, targets, chances))
            frontier = np.unique(targets[~seen[targets] & ~is_finished(game, targets)])
        states, weights, counts, targets, chances = map(np.concatenate, zip(*layers, strict=True))
        del layers
        _ask_twice(policy, np.resize(states, CHECKED_STATES))  # a short chain alone would let a rare draw slip by

        count = len(states)
        column = np.full(game.n_states + 1, count, np.int64)  # penned states share one column
        column[states], column[-1] = np.arange(count), count + 1
        matrix = as_matrix(counts, column[targets], chances, count + 2)
        penned, crushed = matrix[:, count:].toarray().T
        start = np.zeros(count)
        start[: len(starts)] = 1 / len(starts)
        return cls(states, start, weights, matrix[:, :count], penned, crushed)

    def occupancies(self) -> Iterator[np.ndarray]:
        """The chance of being in each state after 0, 1, 2, … rounds."""
        forward, here = self.moves.T.tocsr(), self.start
        while True:
            yield here
            here = forward @ here

    def pen_times(self, limit: int) -> np.ndarray:
        """The chance that the bull is penned in round 1, 2, …, up to `limit` or until none is left."""
        chances, alive = [], self.can_pen.astype(float)
        for done, here in enumerate(islice(self.occupancies(), limit)):
            chances.append(here @ self.penned)
            if done % 64 == 63 and (here @ alive) * limit < NEGLIGIBLE:
                break
        return np.array(chances)

    def survival(self) -> Iterator[float]:
        """The chance that the game is unfinished after 0, 1, 2, … rounds."""
        return (float(here.sum()) for here in self.occupancies())

    @cached_property
    def can_pen(self) -> np.ndarray:
        return can_reach(self.moves, self.penned > 0)

    @property
    def surely_pens(self) -> bool:
        return bool(self.can_pen.all()) and not self.crushed.any()

    def expected_rounds(self) -> float:
        if not self.surely_pens:
            return np.inf
        return float(self.start @ self._leaky(self.can_pen).total(np.ones(len(self.states))))

    def visits(self) -> np.ndarray:
        """The expected visits to each state: infinite in a loop that the policy never leaves."""
        _, group = csgraph.connected_components(self.moves, connection="strong")
        sources, targets = self.moves.nonzero()
        leaving = np.r_[sources[group[sources] != group[targets]], np.flatnonzero(self.penned + self.crushed)]
        passing = np.isin(group, group[leaving])
        return np.where(passing, self._leaky(passing).visits(self.start), np.inf)

    def visits_within(self, limit: int) -> np.ndarray:
        counted = takewhile(lambda here: here.sum() * limit > NEGLIGIBLE, islice(self.occupancies(), limit))
        return sum(counted, np.zeros(len(self.states)))

    def probability(self, ending: np.ndarray) -> float:
        """The chance of ever ending in this way: pass `penned` or `crushed`."""
        if not ending.any():
            return 0.0
        possible = can_reach(self.moves, ending > 0)
        if possible.all() and np.array_equal(ending, self.penned + self.crushed):
            return 1.0
        return min(1.0, float(self.start @ self._leaky(possible).total(ending)))

    def _leaky(self, keep: np.ndarray) -> LeakyChain:
        return LeakyChain(self.moves, self.penned + self.crushed, keep)


def require_room(game: Game, actions_per_state: float) -> None:
    needed = game.n_states * (BYTES_PER_STATE + BYTES_PER_MOVE * actions_per_state)
    require_memory(int(needed), f"Evaluating a policy over {game.n_states:,} states")


def _ask_twice(policy: ActionChances, states: np.ndarray) -> np.ndarray:
    """A policy that samples would be scored on one draw per state, which is a wrong figure."""
    weights = policy(states)
    if np.abs(weights - policy(states)).max() > 1e-4:
        raise ValueError(
            "the policy gave two answers for the same observation; "
            "a random policy must return its action probabilities, not samples"
        )
    return weights
