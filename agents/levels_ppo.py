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

POSITIONS_PER_CALL = 1024


class _MoveEnvs(RodeoProcgenVectorEnv):
    """They show what the agent works out from each grid and mask."""

    def __init__(self, *arguments: Any, bull: BullModel | None, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.bull = bull
        shape = self.game.n_actions, N_FEATURES + N_PLAN_FEATURES if bull else N_FEATURES
        self.single_observation_space = gym.spaces.Box(LOWEST, HIGHEST, shape, np.float32)

    def grids(self) -> np.ndarray:
        return super().observe()

    def observe(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        return _inputs(super().observe(chosen), self.action_masks()[chosen], self.bull)


def _inputs(grids: np.ndarray, masks: np.ndarray, bull: BullModel | None) -> np.ndarray:
    nearby = move_features(grids, masks)
    if bull is None:
        return nearby
    planned = bull.features(grids, masks) if len(grids) else np.empty((*masks.shape, N_PLAN_FEATURES), np.float32)
    return np.concatenate([nearby, planned], axis=2)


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
        unmasked = super().critic()

        def probabilities(grids: Any, masks: np.ndarray | None) -> Any:
            assert unmasked.probabilities
            return unmasked.probabilities(grids, self._network_input(grids)[:, :, 0] > 0)

        return unmasked._replace(probabilities=probabilities)

    def _training_envs(self) -> Any:
        self._bull = BullModel(2 * self.settings.envs, is_rough=True) if self.settings.model_share else None
        return _MoveEnvs(self.settings.envs, self._episode_steps, bull=self._bull, **self.level_set.keywords)

    def _train(self, count: int) -> None:
        begin, end = self.schedule
        if self._bull is None or begin or self.steps >= self.settings.model_share * end:
            super()._train(count)
            return
        env: Any = self._env.vector_env
        env.restart(np.full(env.num_envs, self.steps == 0))
        rng = np.random.default_rng([self.seed, self.steps])
        for _ in range(count // env.num_envs):
            grids, masks = env.grids(), env.action_masks()
            rewards, _ = env.advance((rng.random(masks.shape) + masks).argmax(axis=1))
            self._bull.watch(grids, masks.astype(int), rewards, env.grids())
            env.restart(env.episodes[ENDED] > 0)

    def _network_input(self, grids: np.ndarray) -> np.ndarray:
        agent = self._for_level(grids[0])
        return _inputs(np.asarray(grids), agent.game.action_masks(*agent.observer.read(grids)[:2]), self._bull)

    def _inputs_at(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        return _inputs(self.observer.batch(bulls, robots), self.game.action_masks(bulls, robots), self._bull)

    def _scores(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        parts = [slice(at, at + POSITIONS_PER_CALL) for at in range(0, len(bulls), POSITIONS_PER_CALL)]
        scores = np.concatenate([PPOAgent._scores(self, bulls[part], robots[part]) for part in parts])
        return np.where(self.game.action_masks(bulls, robots), scores, -np.inf)

    def _forward(self, features: torch.Tensor) -> torch.Tensor:
        return super()._forward(features.flatten(1))

    def _arrays(self) -> dict[str, np.ndarray]:
        env: Any = self._env.vector_env
        episodes = np.vstack([env.own_cells(), env.episodes[ROBOTS + 1 :]])
        counts = self._bull.arrays() if self._bull else {}
        return super()._arrays() | {"episodes": episodes, "level": env.level, "spares": env.spares} | counts

    def _restore_cells(self, arrays: dict[str, np.ndarray]) -> None:
        env: Any = self._env.vector_env
        if self._bull:
            self._bull.restore(arrays)
        fill(env.spares, arrays["spares"])
        fill(env.level, arrays["level"])
        cells = env.episodes[BULLS : ROBOTS + 1].copy()
        if ((cells < 0) | (cells >= [env.game_at(level).n_cells for level in env.level.tolist()])).any():
            raise InputError("a saved position is outside its corral")
        env.put(slice(None), env.level, cells)
