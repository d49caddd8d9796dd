"""What the Stable-Baselines3 learners share: the training env, the schedules, and state as plain arrays."""

import json
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rodeo_agents.common.learner import Learner
from rodeo_agents.common.storage import fill
from rodeo_env.adapters import Critic, critic_of
from rodeo_env.core import one_hot
from rodeo_env.envs import BULLS, ROBOTS, ROUNDS, Features, RodeoVectorEnv
from rodeo_env.sb3 import RodeoVecEnv
from rodeo_env.utils import require_memory

# Stable-Baselines3 draws from the process's global generators, so agents must take turns with them.
_GLOBAL_STATE = threading.Lock()


class _TrainingEnv(RodeoVecEnv):
    reward_scale = 1.0
    price_crush: Callable[[np.ndarray], np.ndarray] | None = None  # from the observations before the crushes

    def step_wait(self) -> VecEnvStepReturn:
        before = self.vector_env.observe() if self.price_crush else None
        observations, rewards, ended, infos = super().step_wait()
        crushed, rewards = rewards < -1, rewards * self.reward_scale
        if self.price_crush and before is not None and crushed.any():
            rewards[crushed] = self.price_crush(before[crushed])
        return observations, rewards, ended, infos


class NetworkLearner(Learner):
    """Trains an MLP on `"features"`, whichever observations `predict` is given. `model` is the SB3 model."""

    algorithm: ClassVar[type[Any]]
    policy_class: ClassVar[Any] = "MlpPolicy"
    steps_per_call = 1  # rounded up to one rollout, which is how often the schedules move

    def __init__(self, env: Any, *, seed: int | None = None, **settings: Any) -> None:
        super().__init__(env, seed=seed, **settings)
        own = self.settings
        self._features = Features(self.game)
        inputs = self._features.size
        weights = own.width * (inputs + own.width * (own.layers - 1))
        require_memory(12 * inputs * self._stored_steps() + 48 * weights, f"{self.kind} with these settings")
        self._env = _TrainingEnv(self._training_envs())
        self._env.reward_scale = own.reward_scale
        self._torch_state = torch.Generator().manual_seed(self.seed).get_state()
        self._numpy_state: Any = np.random.RandomState(self.seed).get_state(legacy=False)
        with self._own_turn():
            self.model = self.algorithm(
                self.policy_class,
                self._env,
                learning_rate=self._learning_rate,
                batch_size=own.batch_size,
                gamma=own.gamma,
                max_grad_norm=own.max_grad_norm,
                policy_kwargs={
                    "net_arch": [own.width] * own.layers,
                    "activation_fn": torch.nn.ReLU,
                    "optimizer_kwargs": {"eps": 1e-5, "fused": True},
                },
                device="cpu",
                **self._keywords(),
            )
        self.model.set_logger(Logger(None, []))
        # Consecutive seeds would give neighbouring runs all but one of the same envs.
        env_seeds = np.random.SeedSequence(self.seed).generate_state(own.envs, np.uint64).tolist()
        self._env.vector_env.reset(seed=env_seeds)
        self.model.action_space.seed(self.seed)

    @property
    def stride(self) -> int:
        return self.settings.envs * self.settings.rollout_steps

    def _probabilities(self, bulls: np.ndarray, robots: np.ndarray, deterministic: bool) -> np.ndarray:
        return one_hot(self.game, self._scores(bulls, robots).argmax(axis=1))

    def critic(self) -> Critic:
        return critic_of(self.model, self.settings.reward_scale, self._network_input)

    def _training_envs(self) -> RodeoVectorEnv:
        return RodeoVectorEnv(self.settings.envs, self._episode_steps, observation="features", **self.game.keywords)

    def _network_input(self, observations: Any) -> np.ndarray:
        return self._inputs_at(*self.observer.read(observations)[:2])

    def _inputs_at(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        return self._features.batch(bulls, robots)

    def _scores(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        with torch.no_grad(), _GLOBAL_STATE, _one_thread():
            return self._forward(torch.from_numpy(self._inputs_at(bulls, robots))).double().numpy()

    @property
    def _episode_steps(self) -> int:
        # Short episodes spend fewer steps deadlocked or circling while the policy is still poor.
        return self.settings.episode_steps or max(1, int(super()._episode_steps * self.settings.episode_share))

    @property
    def _remaining(self) -> float:
        """The share of the schedule still to come when the present rollout began."""
        begin, end = self.schedule
        return (end - self.steps) / (end - begin) if end > begin else 1.0

    def _learning_rate(self, _: float) -> float:
        return self.settings.learning_rate * self._remaining

    def _train(self, count: int) -> None:
        env, model = self._env.vector_env, self.model
        env.starts = self._starts
        if self.steps == 0:
            env.restart(np.ones(env.num_envs, bool))
        model.num_timesteps = self.steps
        model._last_obs, model._last_episode_starts = env.observe(), env.episodes[ROUNDS] == 0
        with self._own_turn():
            self._anneal(self._remaining)
            model.learn(count, reset_num_timesteps=False, log_interval=None)

    @contextmanager
    def _own_turn(self) -> Iterator[None]:
        """Lend this agent's random state to the global generators, and give the caller's back after."""
        with _GLOBAL_STATE, _one_thread(), torch.random.fork_rng(devices=[]):
            theirs = np.random.get_state()  # noqa: NPY002
            torch.set_rng_state(self._torch_state)
            np.random.set_state(self._numpy_state)  # noqa: NPY002
            try:
                yield
            finally:
                self._torch_state = torch.get_rng_state()
                self._numpy_state = np.random.get_state(legacy=False)  # noqa: NPY002
                np.random.set_state(theirs)  # noqa: NPY002

    def _arrays(self) -> dict[str, np.ndarray]:
        policy, env = self.model.policy, self._env.vector_env
        arrays = {f"policy/{name}": tensor.numpy() for name, tensor in policy.state_dict().items()}
        for number, moments in policy.optimizer.state_dict()["state"].items():
            arrays |= {f"optimizer/{number}/{name}": tensor.numpy() for name, tensor in moments.items()}
        generators = {
            "numpy": self._numpy_state,
            "actions": self.model.action_space.np_random.bit_generator.state,
        }
        return arrays | {
            "episodes": env.episodes,
            "streams": env.streams,
            "torch_state": self._torch_state.numpy(),
            "generators": np.array(json.dumps(generators, default=np.ndarray.tolist)),
        }

    def _restore(self, arrays: dict[str, np.ndarray]) -> None:
        policy, env = self.model.policy, self._env.vector_env
        for name, tensor in policy.state_dict().items():
            fill(tensor.numpy(), arrays[f"policy/{name}"])
        optimizer = policy.optimizer.state_dict()
        for key, array in arrays.items():
            if key.startswith("optimizer/"):
                _, number, name = key.split("/")
                optimizer["state"].setdefault(int(number), {})[name] = torch.tensor(array)
        policy.optimizer.load_state_dict(optimizer)
        fill(env.episodes, arrays["episodes"])
        self._restore_cells(arrays)
        fill(env.streams, arrays["streams"])
        self._torch_state = torch.tensor(arrays["torch_state"])
        generators = json.loads(str(arrays["generators"]))
        self._numpy_state = generators["numpy"]
        self.model.action_space.np_random.bit_generator.state = generators["actions"]

    def _restore_cells(self, arrays: dict[str, np.ndarray]) -> None:
        fill(self._env.vector_env.own_cells(), arrays["episodes"][BULLS : ROBOTS + 1], self.game.n_cells)

    @abstractmethod
    def _keywords(self) -> dict[str, Any]:
        """The algorithm's own keywords."""

    @abstractmethod
    def _stored_steps(self) -> int:
        """How many steps the algorithm holds in memory."""

    @abstractmethod
    def _anneal(self, remaining: float) -> None:
        """Set what falls over the schedule, apart from the learning rate."""

    @abstractmethod
    def _forward(self, features: torch.Tensor) -> torch.Tensor:
        """A score for each action; the greedy one has the highest."""


@contextmanager
def _one_thread() -> Iterator[None]:
    """One thread is as fast for so small a network, and sums in the same order on every machine size."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
