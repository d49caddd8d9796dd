"""An episode with its whole history, so that it can be animated, undone and scored."""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from rodeo_env import rules
from rodeo_env.core import Cell, Game
from rodeo_env.envs import Round
from rodeo_env.rendering.drawing import Scene, in_motion
from rodeo_env.solver import Solution


class Breakdown(NamedTuple):
    """An episode's length split into its causes: `rounds + still_to_go = t_star + mistakes + luck`, exactly."""

    rounds: int
    still_to_go: float
    t_star: float
    mistakes: float  # what the moves cost over the best ones
    luck: float  # what the bull's moves cost over their average


class Mistake(NamedTuple):
    """A move that cost more expected rounds than the best move."""

    at: int  # the rounds played before it
    cost: float
    total: float  # with all the earlier ones


class Match:
    """One episode's positions and actions.

    Round t always draws the same random number: after an undo, and in `env.reset(seed=seed)` too. In the methods,
    `at` picks a position by the number of rounds played before it, and -1 is the latest.
    """

    def __init__(self, game: Game, seed: int) -> None:
        self.game = game
        self.positions = [game.start_cells]
        self.actions: list[int] = []
        self._generator = np.random.default_rng(seed)
        self._draws: list[float] = []
        self._mistakes: list[Mistake] = []
        self._rounds_judged = 0
        self.is_cut_off = False

    @property
    def rounds(self) -> int:
        """Return the number of rounds played."""
        return len(self.actions)

    @property
    def outcome(self) -> int:
        """Return `rules.PLAYING`, `rules.PENNED` or `rules.CRUSHED` for the latest position."""
        return rules.outcome(self.game.rules, *self.positions[-1])

    @property
    def goes_on(self) -> bool:
        """Return whether another round can be played."""
        return self.outcome == rules.PLAYING and not self.is_cut_off

    @property
    def ending(self) -> str | None:
        """Return a phrase such as "penned in 9 rounds", or None unless the bull is penned or the robot crushed."""
        outcome = self.outcome
        if outcome == rules.PENNED:
            return "penned in 1 round" if self.rounds == 1 else f"penned in {self.rounds} rounds"
        if outcome == rules.CRUSHED:
            return f"crushed in round {self.rounds}"
        return None

    def cells(self, at: int = -1) -> tuple[Cell, Cell]:
        """Return the bull's cell and the robot's."""
        bull, robot = self.positions[at]
        return self.game.cell(bull), self.game.cell(robot)

    def scene(self, time: float) -> Scene:
        """Return the scene after `time` rounds, part-way through a move if that is not a whole number."""
        time = min(max(time, 0), self.rounds)
        earlier = math.floor(time)
        before = Scene.at(self.game, *self.cells(earlier), earlier)
        if time == earlier:
            return before
        later = earlier + 1
        after = Scene.at(self.game, *self.cells(later), later)
        return in_motion(self.game, before, after, time - earlier)

    def follow(self, played: Round | None) -> None:
        """Append a round that was played on an env. None means that the env has cut the episode off."""
        self.is_cut_off = played is None
        if played:
            self.positions.append((played.reply, played.moved))
            self.actions.append(played.action)

    def play(self, action: int) -> None:
        """Play one round: the robot's action, and then the bull's reply."""
        if len(self._draws) == self.rounds:
            self._draws.append(self._generator.random())
        bull, robot = self.positions[-1]
        next_position = rules.play_round(self.game.rules, bull, robot, action, self._draws[self.rounds])
        self.positions.append(next_position)
        self.actions.append(action)

    def undo(self) -> None:
        """Take back the latest round, if there is one."""
        if self.actions:
            self.actions.pop()
            self.positions.pop()
            self._mistakes = []
            self._rounds_judged = 0

    def value(self, solution: Solution, at: int = -1) -> float:
        """Return the expected rounds that best play needs from a position, or infinity after a crush."""
        bull, robot = self.cells(at)
        return math.inf if bull == robot else solution.value(bull, robot)

    def regret(self, solution: Solution, at: int) -> float:
        """Return the expected rounds that the move from a position cost over the best move. A tie costs nothing."""
        state = self.game.encode(*self.cells(at))
        regrets = solution.regrets(np.array([state]))
        return float(regrets[0, self.actions[at]])

    def mistakes(self, solution: Solution, rounds: int) -> list[Mistake]:
        """Return the mistakes of the first `rounds` rounds. Each move is judged once, since every frame asks."""
        for at in range(self._rounds_judged, rounds):
            cost = self.regret(solution, at)
            if cost:
                earlier_total = self._mistakes[-1].total if self._mistakes else 0
                self._mistakes.append(Mistake(at, cost, cost + earlier_total))
        self._rounds_judged = max(self._rounds_judged, rounds)
        count = bisect_left(self._mistakes, rounds, key=lambda mistake: mistake.at)
        return self._mistakes[:count]

    def breakdown(self, solution: Solution) -> Breakdown:
        """Split the rounds played so far into best play, the robot's mistakes and luck."""
        mistakes = 0.0
        luck = 0.0
        for at, action in enumerate(self.actions):
            mistakes += self.regret(solution, at)
            expected = float(solution.action_values(*self.cells(at))[action])
            realised = 1 + self.value(solution, at + 1)
            luck += realised - expected
        return Breakdown(self.rounds, self.value(solution), solution.t_star, mistakes, luck)
