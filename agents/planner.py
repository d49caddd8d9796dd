"""An agent that learns how the bull moves by watching it, and plans with what it has learned.

It assumes much of the game: that the bull steps to one of its four neighbours or stays, by chances that depend only on
the walls beside it and on where a robot near it stands, and alike in every direction; that the robot goes where it
is sent; and that the aim is the bull on a pen. So it shows what structure buys, and is no model-free result.
"""

from typing import Any

import numpy as np

from rodeo_agents.common.bull_model import BullModel
from rodeo_agents.common.learner import Learner
from rodeo_agents.settings import PlannerSettings
from rodeo_env.adapters import EnvLike
from rodeo_env.core import one_hot
from rodeo_env.envs import RodeoProcgenVectorEnv, RodeoVectorEnv


class PlannerAgent(Learner):
    """An agent that counts the bull's moves, and runs value iteration on those counts. It needs no torch.

    It sees `"grid"` observations, rewards and masks, and never the rules, `P` or a solution.

    Args:
        env: A Rodeo env of one game or of a set of levels, or a `Game`. The agent steps its own copy. One that has
            learned on a set of levels plays any corral.
        seed: The same seed gives the same agent.
        **settings: The fields of `rodeo_agents.settings.PlannerSettings`.

    Attributes:
        bull: The model of the bull that it has learned.

    Raises:
        ValueError: A setting is wrong, or the env has wrappers that would change the game.
    """

    kind = "planner"
    settings_class = PlannerSettings
    needs_one_game = False
    steps_per_call = 1  # rounded up to one batch of episodes

    def __init__(self, env: EnvLike, *, seed: int | None = None, **settings: Any) -> None:
        super().__init__(env, seed=seed, **settings)
        self.bull = BullModel(plans_kept=64)

    @property
    def stride(self) -> int:
        """The number of steps in one batch of episodes."""
        return self.settings.envs * self._episode_steps

    def _train(self, count: int) -> None:
        """Play one batch of episodes, and count the bull's moves.

        Each batch is seeded afresh, so that the counts are all there is to save.
        """
        rng = np.random.default_rng([self.seed, self.steps])
        envs = self._training_envs()
        grids, _ = envs.reset(seed=int(rng.integers(2**62)))
        for _ in range(count // envs.num_envs):
            masks = envs.action_masks()
            actions = self._explore(grids, masks, rng)
            next_grids, rewards, terminated, _, _ = envs.step(actions)
            self.bull.watch(grids, masks.astype(int), rewards, next_grids)
            grids = next_grids
            if terminated.any():
                grids, _ = envs.reset(options={"reset_mask": terminated})

    def _explore(self, grids: np.ndarray, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw an open move in each env, favouring those that lead to a seldom seen case and stay near the bull.

        `bull_model` defines a case.
        """
        times_seen, distances = self.bull.cases_after_moves(grids, masks.shape[1])
        distance_penalty = 0.5 * distances * (distances > 3)
        # The noise makes taking the least cost a random draw.
        costs = np.log1p(times_seen) + distance_penalty + rng.gumbel(size=masks.shape)
        return np.where(masks, costs, np.inf).argmin(axis=1)

    def _probabilities(self, bulls: np.ndarray, robots: np.ndarray, deterministic: bool) -> np.ndarray:
        """Give all the probability to the open move after which the plan expects the fewest rounds."""
        game = self.game
        coordinates = game.coordinates
        board = np.stack([game.corral.walls, game.corral.pens])  # as a grid shows them
        rounds = self.bull.rounds_after_moves(board, coordinates[bulls], coordinates[robots], game.n_actions)
        masks = game.action_masks(bulls, robots)
        actions = np.where(masks, rounds, np.inf).argmin(axis=1)
        return one_hot(game, actions)

    def _training_envs(self) -> RodeoVectorEnv:
        """Build envs with `"grid"` observations, no time limit and no autoreset."""
        if self.level_set:
            return RodeoProcgenVectorEnv(self.settings.envs, -1, "Disabled", **self.level_set.keywords)
        envs = RodeoVectorEnv(self.settings.envs, -1, "Disabled", observation="grid", **self.game.keywords)
        envs.starts = self._starts
        return envs

    def _arrays(self) -> dict[str, np.ndarray]:
        return self.bull.arrays()

    def _restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.bull.restore(arrays)
