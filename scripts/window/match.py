"""An episode with its whole history, so that it can be animated, undone and scored."""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from rodeo_env import rules as r
from rodeo_env.core import Cell, Game
from rodeo_env.envs import Round
from rodeo_env.rendering.drawing import Scene, in_motion
from rodeo_env.solver import Solution


class Breakdown(NamedTuple):
    """`rounds + still_to_go = t_star + mistakes + luck`, exactly."""

    rounds: int
    still_to_go: float
    t_star: float
    mistakes: float  # what the moves cost over the best ones
    luck: float  # what the bull's moves cost over their average


class Mistake(NamedTuple):
    at: int  # the rounds played before it
    cost: float
    total: float  # with all the earlier ones


class Match:
    """Round t always draws the same random number: after an undo, and in `env.reset(seed=seed)` too."""

    def __init__(self, game: Game, seed: int) -> None:
        self.game = game
        self.positions = [game.start_cells]
        self.actions: list[int] = []
        self._generator = np.random.default_rng(seed)
        self._draws: list[float] = []
        self._mistakes: list[Mistake] = []
        self._judged, self.is_cut_off = 0, False

    @property
    def rounds(self) -> int:
        return len(self.actions)

    @property
    def outcome(self) -> int:
        return r.outcome(self.game.rules, *self.positions[-1])

    @property
    def goes_on(self) -> bool:
        return self.outcome == r.PLAYING and not self.is_cut_off

    @property
    def ending(self) -> str | None:
        penned = "penned in 1 round" if self.rounds == 1 else f"penned in {self.rounds} rounds"
        return {r.PENNED: penned, r.CRUSHED: f"crushed in round {self.rounds}"}.get(self.outcome)

    def cells(self, at: int = -1) -> tuple[Cell, Cell]:
        bull, robot = self.positions[at]
        return self.game.cell(bull), self.game.cell(robot)

    def scene(self, time: float) -> Scene:
        """The picture after so many rounds, part-way through a move if that is no whole number."""
        done, progress = divmod(min(max(time, 0), self.rounds), 1)
        before, after = (Scene.at(self.game, *self.cells(at), at) for at in (int(done), math.ceil(done + progress)))
        return in_motion(self.game, before, after, progress) if progress else before

    def follow(self, played: Round | None) -> None:
        """Take over a round that was played on an env. None means that the env has cut the episode off."""
        self.is_cut_off = played is None
        if played:
            self.positions.append((played.reply, played.moved))
            self.actions.append(played.action)

    def play(self, action: int) -> None:
        if len(self._draws) == self.rounds:
            self._draws.append(self._generator.random())
        self.positions.append(r.play_round(self.game.rules, *self.positions[-1], action, self._draws[self.rounds]))
        self.actions.append(action)

    def undo(self) -> None:
        if self.actions:
            self.actions.pop()
            self.positions.pop()
            self._mistakes, self._judged = [], 0

    def value(self, solution: Solution, at: int = -1) -> float:
        bull, robot = self.cells(at)
        return math.inf if bull == robot else solution.value(bull, robot)

    def regret(self, solution: Solution, at: int) -> float:
        """What the move of round `at + 1` cost. A tie costs nothing."""
        return float(solution.regrets(np.array([self.game.encode(*self.cells(at))]))[0, self.actions[at]])

    def mistakes(self, solution: Solution, rounds: int) -> list[Mistake]:
        """Those of the first `rounds` rounds. Each move is judged once, since every frame asks."""
        for at in range(self._judged, rounds):
            if cost := self.regret(solution, at):
                self._mistakes.append(Mistake(at, cost, cost + (self._mistakes[-1].total if self._mistakes else 0)))
        self._judged = max(self._judged, rounds)
        return self._mistakes[: bisect_left(self._mistakes, (rounds,))]

    def breakdown(self, solution: Solution) -> Breakdown:
        mistakes = luck = 0.0
        for at, action in enumerate(self.actions):
            mistakes += self.regret(solution, at)
            luck += 1 + self.value(solution, at + 1) - float(solution.action_values(*self.cells(at))[action])
        return Breakdown(self.rounds, self.value(solution), solution.t_star, mistakes, luck)
