"""The base class of the Stable-Baselines3 learners: the training env, the schedules, and state as plain arrays."""

import json
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rodeo_agents.common.learner import Learner
from rodeo_agents.common.storage import fill
from rodeo_env.adapters import Critic, critic_of
from rodeo_env.core import one_hot
from rodeo_env.envs import BULLS, ROBOTS, ROUNDS, Features, RodeoVectorEnv
from rodeo_env.sb3 import RodeoVecEnv
from rodeo_env.utils import InputError, require_memory

# Stable-Baselines3 draws from the process's global generators, so agents must take turns with them.
_GLOBAL_STATE = threading.Lock()


class _TrainingEnv(RodeoVecEnv):
    """A vector env that scales its rewards, and can replace the reward of a crush."""

    reward_scale = 1.0
    # Given the observations just before some crushes, it returns the rewards to learn them by.
    price_crush: Callable[[np.ndarray], np.ndarray] | None = None

    def step_wait(self) -> VecEnvStepReturn:
        previous_observations = self.vector_env.observe() if self.price_crush else None
        observations, rewards, dones, infos = super().step_wait()
        is_crushed = rewards < -1  # only a crush costs more than one round
        rewards = rewards * self.reward_scale
        if self.price_crush and previous_observations is not None and is_crushed.any():
            rewards[is_crushed] = self.price_crush(previous_observations[is_crushed])
        return observations, rewards, dones, infos


class NetworkLearner(Learner):
    """A learner that trains an MLP on `"features"`, whichever observations `predict` is given.

    Attributes:
        model: The Stable-Baselines3 model.
    """

    algorithm: ClassVar[type[Any]]
    policy_class: ClassVar[Any] = "MlpPolicy"
    steps_per_call = 1  # rounded up to one rollout, which is how often the schedules move

    def __init__(self, env: Any, *, seed: int | None = None, **settings: Any) -> None:
        super().__init__(env, seed=seed, **settings)
        self._features = Features(self.game)
        require_memory(self._bytes_needed(), f"{self.kind} with these settings")
        self._env = _TrainingEnv(self._training_envs())
        self._env.reward_scale = self.settings.reward_scale
        self._torch_state = torch.Generator().manual_seed(self.seed).get_state()
        self._numpy_state: Any = np.random.RandomState(self.seed).get_state(legacy=False)
        with self._using_own_random_state():
            self.model = self._new_model()
        self.model._logger = Logger(None, [])
        # Consecutive seeds would give neighbouring runs all but one of the same envs.
        env_seeds = np.random.SeedSequence(self.seed).generate_state(self.settings.envs, np.uint64).tolist()
        self._env.vector_env.reset(seed=env_seeds)
        self.model.action_space.seed(self.seed)

    def _bytes_needed(self) -> int:
        """Estimate the memory that the stored steps and the networks take."""
        n_inputs = self._features.size
        width = self.settings.width
        n_weights = width * (n_inputs + width * (self.settings.layers - 1))
        return 12 * n_inputs * self._stored_steps() + 48 * n_weights

    def _new_model(self) -> Any:
        settings = self.settings
        return self.algorithm(
            self.policy_class,
            self._env,
            learning_rate=settings.learning_rate,
            batch_size=settings.batch_size,
            gamma=settings.gamma,
            max_grad_norm=settings.max_grad_norm,
            policy_kwargs={
                "net_arch": [settings.width] * settings.layers,
                "activation_fn": torch.nn.ReLU,
                "optimizer_kwargs": {"eps": 1e-5, "fused": True},
            },
            device="cpu",
            **self._algorithm_keywords(),
        )

    @property
    def stride(self) -> int:
        """The number of steps in one rollout of all the envs."""
        return self.settings.envs * self.settings.rollout_steps

    def _probabilities(self, bulls: np.ndarray, robots: np.ndarray, deterministic: bool) -> np.ndarray:
        return one_hot(self.game, self._scores(bulls, robots).argmax(axis=1))

    def critic(self) -> Critic:
        """Return the network's value estimates, in the form that `diagnose` reads."""
        return critic_of(self.model, self.settings.reward_scale, self._network_input)

    def _training_envs(self) -> RodeoVectorEnv:
        return RodeoVectorEnv(self.settings.envs, self._episode_steps, observation="features", **self.game.keywords)

    def _network_input(self, observations: Any) -> np.ndarray:
        """Convert the observations that `predict` takes into those that the network takes."""
        bulls, robots, _ = self.observer.read(observations)
        return self._inputs_at(bulls, robots)

    def _inputs_at(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """Return the network's inputs for arrays of cell numbers."""
        return self._features.batch(bulls, robots)

    def _scores(self, bulls: np.ndarray, robots: np.ndarray) -> np.ndarray:
        """Return the logit or the Q-value of each action, for arrays of cell numbers."""
        with torch.no_grad(), _GLOBAL_STATE, _one_thread():
            inputs = torch.from_numpy(self._inputs_at(bulls, robots))
            return self._forward(inputs).double().numpy()

    @property
    def _episode_steps(self) -> int:
        if self.settings.episode_steps:
            return self.settings.episode_steps
        # Short episodes spend fewer steps deadlocked or circling while the policy is still poor.
        return max(1, int(super()._episode_steps * self.settings.episode_share))

    @property
    def _remaining(self) -> float:
        """The share of the schedule still to come when the present rollout began."""
        begin, end = self.schedule
        return (end - self.steps) / (end - begin) if end > begin else 1.0

    def _train(self, count: int) -> None:
        env = self._env.vector_env
        model = self.model
        if model.get_env() is not self._env:
            raise InputError(
                "`agent.model` has been given another env, and the agent trains only on its own; to train on that "
                "env, call `agent.model.learn`"
            )
        env.starts = self._starts
        if self.steps == 0:
            env.restart(np.ones(env.num_envs, bool))
        model.num_timesteps = self.steps
        model._last_obs = env.observe()
        model._last_episode_starts = env.episodes[ROUNDS] == 0
        with self._using_own_random_state(), self._on_our_schedule(), torch.enable_grad():
            self._anneal(self._remaining)
            model.learn(count, reset_num_timesteps=False, log_interval=None)

    @contextmanager
    def _on_our_schedule(self) -> Iterator[None]:
        """Give the model this rollout's learning rate. Outside the block, it trains and logs as any other model."""
        model = self.model
        usual_schedule = model.lr_schedule
        has_custom_logger = model._custom_logger
        try:
            model.lr_schedule = ConstantSchedule(self.settings.learning_rate * self._remaining)
            model._custom_logger = True  # or each call of `learn` would make a new logger, with a folder of its own
            yield
        finally:
            model.lr_schedule = usual_schedule
            model._custom_logger = has_custom_logger

    @contextmanager
    def _using_own_random_state(self) -> Iterator[None]:
        """Lend this agent's random state to the global generators, and give the caller's back after."""
        with _GLOBAL_STATE, _one_thread(), torch.random.fork_rng(devices=[]):
            callers_state = np.random.get_state()  # noqa: NPY002
            torch.set_rng_state(self._torch_state)
            np.random.set_state(self._numpy_state)  # noqa: NPY002
            try:
                yield
            finally:
                self._torch_state = torch.get_rng_state()
                self._numpy_state = np.random.get_state(legacy=False)  # noqa: NPY002
                np.random.set_state(callers_state)  # noqa: NPY002

    def _arrays(self) -> dict[str, np.ndarray]:
        policy = self.model.policy
        env = self._env.vector_env
        arrays = {f"policy/{name}": tensor.numpy() for name, tensor in policy.state_dict().items()}
        for parameter, moments in policy.optimizer.state_dict()["state"].items():
            for name, tensor in moments.items():
                arrays[f"optimizer/{parameter}/{name}"] = tensor.numpy()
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
        self._restore_policy(arrays)
        env = self._env.vector_env
        fill(env.episodes, arrays["episodes"])
        self._restore_cells(arrays)
        fill(env.streams, arrays["streams"])
        self._torch_state = torch.tensor(arrays["torch_state"])
        generators = json.loads(str(arrays["generators"]))
        self._numpy_state = generators["numpy"]
        self.model.action_space.np_random.bit_generator.state = generators["actions"]

    def _restore_policy(self, arrays: dict[str, np.ndarray]) -> None:
        """Load the network's weights and the optimizer's state."""
        policy = self.model.policy
        for name, tensor in policy.state_dict().items():
            fill(tensor.numpy(), arrays[f"policy/{name}"])
        optimizer_state = policy.optimizer.state_dict()
        for key, array in arrays.items():
            if key.startswith("optimizer/"):
                _, parameter, name = key.split("/")
                moments = optimizer_state["state"].setdefault(int(parameter), {})
                moments[name] = torch.tensor(array)
        policy.optimizer.load_state_dict(optimizer_state)

    def _restore_cells(self, arrays: dict[str, np.ndarray]) -> None:
        """Put each training env's bull and robot where they were saved. A cell outside the corral is refused."""
        saved_cells = arrays["episodes"][BULLS : ROBOTS + 1]
        fill(self._env.vector_env.own_cells(), saved_cells, self.game.n_cells)

    @abstractmethod
    def _algorithm_keywords(self) -> dict[str, Any]:
        """Return the keywords of the model's constructor that are particular to the algorithm."""

    @abstractmethod
    def _stored_steps(self) -> int:
        """Return the number of steps that the algorithm holds in memory."""

    @abstractmethod
    def _anneal(self, remaining: float) -> None:
        """Set the hyperparameters that decay, apart from the learning rate. `remaining` falls from 1 to 0."""

    @abstractmethod
    def _forward(self, features: torch.Tensor) -> torch.Tensor:
        """Return a score for each action. The greedy one has the highest."""


@contextmanager
def _one_thread() -> Iterator[None]:
    """Limit torch to one thread, which is as fast for so small a network, and sums in one order on any machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
