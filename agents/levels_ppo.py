"""PPO that is trained on a set of levels, and plays corrals that it never saw."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO

from rodeo_agents.common.bull_model import N_PLAN_FEATURES, BullModel
from rodeo_agents.common.move_features import HIGHEST, LOWEST, N_FEATURES, move_features
from rodeo_agents.common.move_policy import MovePolicy
from rodeo_agents.common.storage import fill
from rodeo_agents.ppo import PPOAgent
from rodeo_agents.settings import LevelsPPOSettings
from rodeo_env.adapters import Critic, WrappedEnv
from rodeo_env.envs import BULLS, ENDED, ROBOTS, LevelSet, RodeoProcgenVectorEnv
from rodeo_env.utils import InputError

POSITIONS_PER_CALL = 1024  # the largest batch that the network scores at once


class _MoveEnvs(RodeoProcgenVectorEnv):
    """A vector env of levels that observes the features of each move, in place of the grid."""

    def __init__(self, *arguments: Any, bull: BullModel | None, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.bull = bull
        n_features = N_FEATURES
        if bull:
            n_features += N_PLAN_FEATURES
        shape = (self.game.n_actions, n_features)
        self.single_observation_space = gym.spaces.Box(LOWEST, HIGHEST, shape, np.float32)

    def grids(self) -> np.ndarray:
        """Return the `"grid"` observation of every env."""
        return super().observe()

    def observe(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the network's inputs for the chosen envs."""
        grids = super().observe(chosen)
        masks = self.action_masks()[chosen]
        return _inputs(grids, masks, self.bull)


def _inputs(grids: np.ndarray, masks: np.ndarray, bull: BullModel | None) -> np.ndarray:
    """Return the features of each move, followed by those of the plan if there is a model of the bull."""
    features = move_features(grids, masks)
    if bull is None:
        return features
    if len(grids) == 0:
        return np.empty((*masks.shape, N_FEATURES + N_PLAN_FEATURES), np.float32)
    return np.concatenate([features, bull.features(grids, masks)], axis=2)


class LevelsPPOAgent(PPOAgent):
    """Masked PPO with one small network that rates each move. It reads `"grid"` observations of any size.

    The network is told what the surroundings look like after each move, and is model-free. With a `model_share`, the
    agent first counts how the bull moves, plans with those counts, and tells the network how each move fares there.

    Args:
        env: `RodeoProcgen-v0`, whose levels it trains on.
        seed: The same seed gives the same agent.
        **settings: The fields of `rodeo_agents.settings.LevelsPPOSettings`.

    Attributes:
        game: The first level that it has not seen, which it plays where no corral is named.

    Raises:
        ValueError: The env is no set of levels, or a setting is wrong.
    """

    kind = "levels-ppo"
    settings_class = LevelsPPOSettings
    algorithm = MaskablePPO
    policy_class = MovePolicy
    needs_one_game = False
    level_set: LevelSet

    def __init__(self, env: Any, *, seed: int | None = None, **settings: Any) -> None:
        if WrappedEnv(env).setup.level_set is None:
            raise InputError("this agent trains on a set of levels, such as RodeoProcgen-v0; for one game use PPOAgent")
        super().__init__(env, seed=seed, **settings)

    def critic(self) -> Critic:
        """Return the network's estimates in the form that `diagnose` reads, with blocked actions always masked."""
        unmasked = super().critic()

        def probabilities(grids: Any, masks: np.ndarray | None) -> Any:
            assert unmasked.probabilities
            is_open = self._network_input(grids)[:, :, 0] > 0  # the first feature is 1 if open, and 0 if blocked
            return unmasked.probabilities(grids, is_open)

        return unmasked._replace(probabilities=probabilities)

    def _training_envs(self) -> Any:
        self._bull = BullModel(2 * self.settings.envs, is_rough=True) if self.settings.model_share else None
        return _MoveEnvs(self.settings.envs, self._episode_steps, bull=self._bull, **self.level_set.keywords)

    def _train(self, count: int) -> None:
        begin, end = self.schedule
        # Only the first schedule begins by watching the bull.
        if self._bull is not None and begin == 0 and self.steps < self.settings.model_share * end:
            self._watch_bull(self._bull, count)
        else:
            super()._train(count)

    def _watch_bull(self, bull: BullModel, count: int) -> None:
        """Play `count` random open moves, and count the bull's replies."""
        env: Any = self._env.vector_env
        env.restart(np.full(env.num_envs, self.steps == 0))
        rng = np.random.default_rng([self.seed, self.steps])
        for _ in range(count // env.num_envs):
            grids = env.grids()
            masks = env.action_masks()
            actions = (rng.random(masks.shape) + masks).argmax(axis=1)  # the mask lifts open moves above the rest
            rewards, _ = env.advance(actions)
            bull.watch(grids, masks.astype(int), rewards, env.grids())
            env.restart(env.episodes[ENDED] > 0)

    def _network_input(self, grids: np.ndarray) -> np.ndarray:
        agent = self._for_level(grids[0])
        bulls, robots, _ = agent.observer.read(grids)
        masks = agent.game.action_masks(bulls, robots)
        return _inputs(np.asarray(grids), masks, self._bull)

    def _inputs_at(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        grids = self.observer.batch(bulls, robots)
        masks = self.game.action_masks(bulls, robots)
        return _inputs(grids, masks, self._bull)

    def _scores(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        scores = []
        for start in range(0, len(bulls), POSITIONS_PER_CALL):
            batch = slice(start, start + POSITIONS_PER_CALL)
            scores.append(super()._scores(bulls[batch], robots[batch]))
        masks = self.game.action_masks(bulls, robots)
        return np.where(masks, np.concatenate(scores), -np.inf)

    def _forward(self, features: torch.Tensor) -> torch.Tensor:
        return super()._forward(features.flatten(1))

    def _arrays(self) -> dict[str, np.ndarray]:
        env: Any = self._env.vector_env
        arrays = super()._arrays()
        # The rows of the bulls and the robots come first, and are saved by each level's own cell numbers.
        arrays["episodes"] = np.vstack([env.own_cells(), env.episodes[ROBOTS + 1 :]])
        arrays["level"] = env.level
        arrays["spares"] = env.spares
        if self._bull:
            arrays |= self._bull.arrays()
        return arrays

    def _restore_cells(self, arrays: dict[str, np.ndarray]) -> None:
        env: Any = self._env.vector_env
        if self._bull:
            self._bull.restore(arrays)
        fill(env.spares, arrays["spares"])
        fill(env.level, arrays["level"])
        cells = env.episodes[BULLS : ROBOTS + 1].copy()
        n_cells = [env.game_at(level).n_cells for level in env.level.tolist()]
        if ((cells < 0) | (cells >= n_cells)).any():
            raise InputError("a saved position is outside its corral")
        env.put(slice(None), env.level, cells)
