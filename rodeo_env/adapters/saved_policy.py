"""A policy as a table over the states that it can reach, which is what a policy file holds."""

from dataclasses import dataclass

import numpy as np

from rodeo_env.core import Game
from rodeo_env.evaluation import Chain, as_probabilities
from rodeo_env.utils import InputError


@dataclass(frozen=True, eq=False, repr=False)
class SavedPolicy:
    """The policy in a policy file. `evaluate`, `simulate` and `replay` accept it, on an env of its game.

    Attributes:
        game: The game that it was saved for.
        states: The numbers of the states that it covers, in increasing order.
        answers: One of the game's actions for each of those states, or a row with the probability of each action.
    """

    game: Game
    states: np.ndarray
    answers: np.ndarray

    @classmethod
    def of_chain(cls, chain: Chain) -> "SavedPolicy":
        """Return the policy that makes a chain's moves. The chain must not depend on the time."""
        game = chain.game
        states = np.sort(chain.states()).astype(np.int64)
        moves = chain.table.rows(game, states)
        probabilities = moves[:, : game.n_actions].copy()
        # A robot that cannot wait stays only when every action is blocked, so any action stands for the stay.
        probabilities[:, 0] += moves[:, game.n_actions :].sum(axis=1)
        is_deterministic = np.count_nonzero(probabilities) == len(states)
        if is_deterministic:
            return cls(game, states, probabilities.argmax(axis=1).astype(np.int8))
        return cls(game, states, probabilities)

    def answers_for(self, game: Game, states: np.ndarray) -> np.ndarray:
        """Return the actions, or their probabilities, in some states.

        Raises:
            ValueError: The policy was saved for another game, or does not cover one of the states.
        """
        if game != self.game:
            raise InputError(f"this policy was saved for another game: {difference(self.game.keywords, game)}")
        rows, is_covered = self._look_up(states)
        if not is_covered.all():
            first_missing = int(states[is_covered.argmin()])
            bull, robot = game.decode(first_missing)
            raise InputError(
                f"the saved policy has no move for the bull on {bull} and the robot on {robot}; a policy file covers "
                "only the positions that its policy reaches from the corral's own start"
            )
        answers = self.answers[rows]
        return answers.astype(np.int64) if answers.ndim == 1 else answers

    def probabilities(self, states: np.ndarray) -> np.ndarray:
        """Return the probability of each action in some states, with a row of zeros for one that is not covered."""
        rows, is_covered = self._look_up(states)
        return as_probabilities(self.answers[rows], self.game.n_actions) * is_covered[:, None]

    def _look_up(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row of each state, and whether the state is covered. If it is not, its row is arbitrary."""
        rows = self.states.searchsorted(states).clip(max=len(self.states) - 1)
        is_covered = self.states[rows] == states
        return rows, is_covered

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, SavedPolicy)
            and self.game == other.game
            and np.array_equal(self.states, other.states)
            and np.array_equal(self.answers, other.answers)
        )

    def __hash__(self) -> int:
        return hash((self.game, self.states.tobytes()))

    def __repr__(self) -> str:
        return f"SavedPolicy({self.game!r}, {len(self.states):,} states)"


def difference(keywords: dict[str, object], game: Game) -> str:
    """Return a phrase that says how the game with these keywords differs from `game`, without building that game."""
    differences = [
        f"it has {name}={keywords.get(name)!r:.20}, not {value!r}"
        for name, value in game.options.items()
        if keywords.get(name) != value
    ]
    if keywords["corral"] != list(game.corral.rows):
        differences.insert(0, f"its corral is not {game.corral.name}")
    return "; ".join(differences)
