"""Score a policy written by hand, and see where it loses its rounds."""

import gymnasium as gym
import numpy as np

import rodeo_env
from rodeo_env.rules import STEPS

PEN, MOUTH = np.array([6, 6]), np.array([4, 6])


def lure(observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
    """Stay two cells ahead of the bull on its way to the pen. Rows in, one action for each row out."""
    bull, robot = observations[:, :2], observations[:, 2:]
    lined_up = (bull[:, 1] == PEN[1]) & (bull[:, 0] >= MOUTH[0]) & (bull[:, 0] < PEN[0])
    ahead = bull + 2 * np.sign(MOUTH - bull)
    # Beside the pen the bull still sees the robot, and walls leave it only the way in.
    target = np.where(lined_up[:, None], PEN + np.array([0, 2]), ahead)
    distance = np.linalg.norm(robot[:, None] + np.array(STEPS[:8]) - target[:, None], axis=2)
    return np.where(action_masks, distance, np.inf).argmin(axis=1)


if __name__ == "__main__":
    env = gym.make("Rodeo-v0")
    report = rodeo_env.evaluate(env, lure)
    print(f"gap {report.gap:.1%}: {report.capped_rounds:.2f} rounds against {report.best_capped_rounds:.2f}")
    for mistake in rodeo_env.lost_rounds(env, lure, limit=200).worst(3):
        print(
            f"bull {mistake.bull}, robot {mistake.robot}: moved {mistake.move.name}, "
            f"best is {mistake.best_move.name}, {mistake.lost:.2f} rounds lost"
        )
