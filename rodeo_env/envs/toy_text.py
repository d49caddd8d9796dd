"""The model in the form of Gymnasium's toy-text environments, computed one state at a time."""

from collections.abc import Iterator, Mapping
from numbers import Integral

from rodeo_env import rules as r
from rodeo_env.core import Game

Outcome = tuple[float, int, float, bool]


class TransitionTable(Mapping[int, dict[int, list[Outcome]]]):
    """A lazy mapping in which `P[state][action]` lists `(probability, next_state, reward, terminated)`."""

    def __init__(self, game: Game, observation: str) -> None:
        self._game = game
        self._observation = observation

    def __len__(self) -> int:
        return self._game.n_states + self._game.lethal  # `lethal` adds one state, the crush

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __getitem__(self, state: int) -> dict[int, list[Outcome]]:
        if not isinstance(state, Integral) and self._observation != "index":
            raise KeyError(
                f"P is indexed by state number, and this env's observations are {self._observation!r}; "
                'make it with observation="index", or use env.unwrapped.state'
            )
        if not isinstance(state, Integral) or not 0 <= state < len(self):
            raise KeyError(state)
        game = self._game
        state = int(state)
        bull, robot = r.state_cells(game.n_cells, state)
        if r.outcome(game.rules, bull, robot) != r.PLAYING:
            return {action: [(1.0, state, 0.0, True)] for action in range(game.n_actions)}
        return {action: self._outcomes(bull, robot, action) for action in range(game.n_actions)}

    def _outcomes(self, bull: int, robot: int, action: int) -> list[Outcome]:
        rules = self._game.rules
        n_cells = self._game.n_cells
        next_robot = r.robot_step(rules, bull, robot, action)
        replies = r.replies_for_python(rules, bull, next_robot)
        moves = r.possible(replies)
        outcomes = []
        for nth in range(r.COUNT[moves]):
            next_bull = r.nth_step(rules, bull, moves, nth)
            probability = r.probability(replies, int(r.NTH[moves, nth]))
            next_state = r.state_number(n_cells, next_bull, next_robot)
            result = r.outcome(rules, next_bull, next_robot)
            terminated = result != r.PLAYING
            outcomes.append((probability, next_state, r.reward(result), terminated))
        return outcomes
