"""One moment of a game, as the drawing needs it."""

from dataclasses import dataclass, replace

from rodeo_env import rules
from rodeo_env.core import Cell, Game

Spot = tuple[float, float]  # a row and a column, between cells in mid-move

# The bull's moods, as the header shows them.
WANDERING = "Wandering"
CHARGING = "Charging!"
HUNTING = "Hunting"  # a duel's free bull, which may pick any open move
PENNED = "Penned!"
CRUSHED = "Crushed it!"
RESTLESS = "May charge"  # it sees the robot, and its temper (its chance of charging) is neither 0 nor 1


@dataclass(frozen=True)
class Scene:
    """The contents of one frame: where the players are, the rounds played and the bull's mood."""

    bull: Spot
    robot: Spot
    rounds: int
    mood: str

    @classmethod
    def at(cls, game: Game, bull: Cell, robot: Cell, rounds: int, free_bull: bool = False) -> "Scene":
        """Return the scene of a position, with the bull's mood worked out from the rules."""
        bull_number = int(game.cell_numbers[bull])
        robot_number = int(game.cell_numbers[robot])
        offset = rules.offset(game.rules, bull_number, robot_number)
        charge_probability = game.temper * rules.sees(game.rules, *offset)
        outcome = rules.outcome(game.rules, bull_number, robot_number)
        if outcome == rules.PENNED:
            mood = PENNED
        elif outcome == rules.CRUSHED:
            mood = CRUSHED
        elif free_bull:
            mood = HUNTING
        elif charge_probability == 0:
            mood = WANDERING
        elif charge_probability == 1:
            mood = CHARGING
        else:
            mood = RESTLESS
        return cls(bull, robot, rounds, mood)


def in_motion(game: Game, before: Scene, after: Scene, progress: float) -> Scene:
    """Return the scene part-way through a round: the robot moves in its first half, and the bull in its second."""
    if progress >= 1:
        return after
    if progress < 0.5:
        return replace(before, robot=_eased(before.robot, after.robot, 2 * progress), rounds=after.rounds)
    # The bull reacts to where the robot now is.
    halfway = Scene.at(game, nearest(before.bull), nearest(after.robot), after.rounds, before.mood == HUNTING)
    return replace(halfway, bull=_eased(before.bull, after.bull, 2 * progress - 1))


def nearest(spot: Spot) -> Cell:
    """Return the cell that is nearest to a spot."""
    return round(spot[0]), round(spot[1])


def _eased(start: Spot, end: Spot, progress: float) -> Spot:
    """Return a spot on the line from `start` to `end`, for a move that starts and stops smoothly."""
    share = progress * progress * (3 - 2 * progress)
    return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share
