"""One moment of a game, as the drawing needs it."""

from dataclasses import dataclass, replace

from rodeo_env import rules as r
from rodeo_env.core import Cell, Game

Spot = tuple[float, float]  # a row and a column, between cells in mid-move

WANDERING, CHARGING, HUNTING, PENNED, CRUSHED = "Wandering", "Charging!", "Hunting", "Penned!", "Crushed it!"
RESTLESS = "May charge"  # it sees the robot, and its temper is neither 0 nor 1


@dataclass(frozen=True)
class Scene:
    bull: Spot
    robot: Spot
    rounds: int
    mood: str

    @classmethod
    def at(cls, game: Game, bull: Cell, robot: Cell, rounds: int, free_bull: bool = False) -> "Scene":
        cells = int(game.cell_numbers[bull]), int(game.cell_numbers[robot])
        temper = game.temper * r.sees(game.rules, *r.offset(game.rules, *cells))
        playing = HUNTING if free_bull else {0: WANDERING, 1: CHARGING}.get(temper, RESTLESS)
        moods = {r.PLAYING: playing, r.PENNED: PENNED, r.CRUSHED: CRUSHED}
        return cls(bull, robot, rounds, moods[r.outcome(game.rules, *cells)])


def in_motion(game: Game, before: Scene, after: Scene, progress: float) -> Scene:
    """A round part-way through: the robot moves in its first half, and the bull in its second."""
    if progress >= 1:
        return after
    if progress < 0.5:
        return replace(before, robot=_eased(before.robot, after.robot, 2 * progress), rounds=after.rounds)
    # The bull reacts to where the robot now is.
    halfway = Scene.at(game, nearest(before.bull), nearest(after.robot), after.rounds, before.mood == HUNTING)
    return replace(halfway, bull=_eased(before.bull, after.bull, 2 * progress - 1))


def nearest(spot: Spot) -> Cell:
    return round(spot[0]), round(spot[1])


def _eased(start: Spot, end: Spot, progress: float) -> Spot:
    share = progress * progress * (3 - 2 * progress)
    return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share
