"""The monitor of a user's learner, which counts its steps and scores a copy of it along the way."""

import copy
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from rodeo_agents.scoring.scores import Evaluation
from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.records import CurvePoint
from rodeo_agents.studies.running import worker
from rodeo_agents.user_code import BoundPolicy, Envs, Program, Uncertainties
from rodeo_env.adapters import EnvLike, frozen_normalisers, generators_among, global_sources, is_stock
from rodeo_env.utils import InputError

CURVE_EPISODES = 100  # for each point that must be sampled
# A learner may finish its episode or its rollout. It is stopped once it is past its budget by the sum of these two.
OVERRUN_SHARE = 0.1
OVERRUN_STEPS_PER_ENV = 4096
FIRST_STEPS = 1000  # within these, a normaliser may have seen almost no data


class BudgetSpent(BaseException):
    """The signal that stops a learner far past its budget. The learner's own `except Exception` does not catch it."""


class TrainingMonitor:
    """A monitor that keeps a user's learner to its budget, and records its learning curve."""

    def __init__(self, task: Task, program: Program, envs: Envs, budget: int) -> None:
        self.curve: list[CurvePoint] = []
        self.first_error: str | None = None  # why the curve lacks a point
        self._task = task
        self._program = program
        self._envs = envs
        self._budget = budget
        self._learner_and_env: tuple[Any, EnvLike | None] | None = None  # while it is set, it is scored now and then
        self._last_with_users_critic: CurvePoint | None = None  # the last point for which `score` was given a critic
        self._next_point_at = worker.segment_steps(0, budget, budget)
        self._parallel_envs = 1
        self._clock_start = time.process_time()

    @property
    def seconds(self) -> float:
        """The processor time that the learner has taken, without that of scoring it."""
        return time.process_time() - self._clock_start

    def before_steps(self, count: int) -> None:
        """Add a point if one is due, or stop a learner far past its budget. The envs call this before `count` steps."""
        steps = self._envs.steps
        self._parallel_envs = max(self._parallel_envs, count, self._envs.members)
        if steps < self._next_point_at:
            return
        if steps > self._budget * (1 + OVERRUN_SHARE) + OVERRUN_STEPS_PER_ENV * self._parallel_envs:
            raise BudgetSpent
        self._next_point_at = steps + worker.segment_steps(steps, self._budget, self._budget)
        if self._learner_and_env and steps < self._budget:
            self._score_a_copy(*self._learner_and_env)

    def train(self, learner: Any, env: EnvLike | None) -> None:
        """Call the learner's `learn` with the budget, and score a copy now and then while that runs.

        A learner that goes far past the budget is stopped, with no error.
        """
        self._learner_and_env = (learner, env)
        with suppress(BudgetSpent):
            learner.learn(self._budget)

    def score(
        self,
        policy: Any,
        env: EnvLike | None = None,
        *,
        batched: bool | None = None,
        critic: Any = None,
        discount: float | None = None,
        reward_scale: float | None = None,
    ) -> Any:
        """Score the policy as it stands, and add that point to its learning curve.

        Args:
            policy: Any that `evaluate` or `simulate` takes.
            env: The env that the policy reads. By default, one like those that it has trained on.
            batched: As for `evaluate`, for this score and its critic. By default, what the file or the study says.
            critic: As for `diagnose`. The point then also has this critic's error and bias.
            discount: As for `diagnose`.
            reward_scale: As for `diagnose`.

        Returns:
            What `evaluate` returns or, for a policy that has no exact score, what `simulate` does.
        """
        keywords = {"critic": critic, "discount": discount, "reward_scale": reward_scale}
        critic_keywords = {name: value for name, value in keywords.items() if value is not None}
        if critic_keywords and self._task.test:
            raise InputError(
                "a critic can be diagnosed only on one game, not on a set of levels; call `score` without critic=, "
                "discount= or reward_scale="
            )
        with self._paused() as seconds:
            bound_policy = self._program.as_played(policy, env, self._envs)
            if batched is not None:
                bound_policy = bound_policy._replace(keywords=bound_policy.keywords | {"batched": batched})
            with suppress(Exception):  # a policy that cannot be copied is scored itself, since that was asked for
                bound_policy = self._copy(bound_policy)
            return self._add_point(bound_policy, seconds, critic_keywords).result

    def trusting_new_normalisers(self, policy: BoundPolicy) -> AbstractContextManager[None]:
        """Return a context that freezes normalisers, so scoring accepts new ones. Only before `FIRST_STEPS`."""
        return frozen_normalisers(policy.env) if self._envs.steps < FIRST_STEPS else nullcontext()

    def finished_curve(self, policy: BoundPolicy, evaluation: Evaluation, seconds: float) -> list[CurvePoint]:
        """Return the curve, ending in the final policy's point. On a set of levels, the policy is scored again for it.

        If the user ever gave `score` a critic, the last point has that critic's metrics from the final step, or none.
        """
        steps = self._envs.steps
        if self._task.test:  # a curve is on fewer levels than the final score
            evaluation = worker.score_for_curve(self._task, policy)
        last_point = worker.curve_point(self._task, policy, evaluation, steps or None, seconds, with_critic=True)
        if self._last_with_users_critic:
            metrics = {}
            if self._last_with_users_critic["steps"] == steps:
                items = self._last_with_users_critic.items()
                metrics = {name: value for name, value in items if name in worker.CRITIC_METRICS}
            last_point = worker.with_critic_metrics(last_point, metrics)
        earlier_points = [point for point in self.curve if point["steps"] != steps]
        return [*earlier_points, last_point]

    def _score_a_copy(self, learner: Any, env: EnvLike | None) -> None:
        """Add a point unasked. An error must not end the training, so the first is kept for the report."""
        try:
            with self._paused() as seconds:
                policy = self._program.as_played(learner, env, self._envs)
                self._add_point(self._copy(policy), seconds, {})
        except Exception as error:  # it may be unable to act until it has finished learning
            self.first_error = self.first_error or f"the learning curve lacks points: {describe_error(error)}"

    def _add_point(self, policy: BoundPolicy, seconds: float, critic_keywords: dict[str, Any]) -> Evaluation:
        """Score a policy, add its point to the curve, and return the evaluation."""
        task = self._task
        with self.trusting_new_normalisers(policy):
            evaluation = worker.score_for_curve(task, policy, CURVE_EPISODES)
            with_critic = worker.is_critic_due(task, len(self.curve))
            point = worker.curve_point(task, policy, evaluation, self._envs.steps or None, seconds, with_critic)
            if critic_keywords:
                metrics = worker.critic_metrics(task, policy, **critic_keywords)
                point = worker.with_critic_metrics(point, metrics)
                self._last_with_users_critic = point
        self.curve.append(point)
        return evaluation

    def _copy(self, policy: BoundPolicy) -> BoundPolicy:
        """Return a copy to score, since calling a learner may disturb it, as when it notes each action it takes.

        A function, or a library's own model that keeps no state (`is_stock`), is returned itself.
        """
        if is_stock(policy.policy):
            return policy
        not_copied = {id(shared): shared for shared in [*sys.modules.values(), self._envs.make]}
        copied = copy.deepcopy(policy._replace(uncertainties=Uncertainties()), not_copied)
        return policy if copied.policy is policy.policy else copied  # a function is not copied, and may read the env

    @contextmanager
    def _paused(self) -> Iterator[float]:
        """Stop counting steps and seconds, and yield the seconds so far.

        Afterwards, the global random generators go on as if nothing had drawn from them.
        """
        seconds = self.seconds
        try:
            with self._envs.counting(False), ExitStack() as undo:
                for generator in generators_among(global_sources()):
                    undo.callback(generator.set, generator.get())
                yield seconds
        finally:
            self._clock_start += self.seconds - seconds


def describe_error(error: Exception) -> str:
    """Return an error's type and the start of its message, for a note in the report."""
    return f"{type(error).__name__}: {error!s:.300}"
