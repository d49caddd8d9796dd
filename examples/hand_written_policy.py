"""Score a policy written by hand, and see where it loses its rounds."""

import gymnasium as gym
import numpy as np

import rodeo_env
from rodeo_env.rules import STEPS

PEN = np.array([6, 6])
MOUTH = np.array([4, 6])  # the cell from which the bull walks straight down into the pen
BESIDE_PEN = np.array([6, 8])  # here the bull still sees the robot, and walls leave it only the way in
MOVES = np.array(STEPS[:8])  # each action's change of row and column


def lure(observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
    """Return an action for each row of observations, which keeps two cells ahead of the bull on its way to the pen."""
    bull = observations[:, :2]
    robot = observations[:, 2:]
    is_lined_up = (bull[:, 1] == PEN[1]) & (bull[:, 0] >= MOUTH[0]) & (bull[:, 0] < PEN[0])
    ahead_of_bull = bull + 2 * np.sign(MOUTH - bull)
    target = np.where(is_lined_up[:, None], BESIDE_PEN, ahead_of_bull)

    # Take the legal move that ends nearest to the target.
    next_cells = robot[:, None] + MOVES
    distances = np.linalg.norm(next_cells - target[:, None], axis=2)
    return np.where(action_masks, distances, np.inf).argmin(axis=1)


if __name__ == "__main__":
    env = gym.make("Rodeo-v0")
    report = rodeo_env.evaluate(env, lure, batched=True)
    print(f"gap {report.gap:.1%}: {report.capped_rounds:.2f} rounds against {report.best_capped_rounds:.2f}")
    for mistake in rodeo_env.lost_rounds(env, lure, limit=200, batched=True).worst(3):
        print(
            f"bull {mistake.bull}, robot {mistake.robot}: moved {mistake.move.name}, "
            f"best is {mistake.best_move.name}, {mistake.lost:.2f} rounds lost"
        )
