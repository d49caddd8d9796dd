"""A study's run of a user's own agent. Its steps are counted, and a copy of it is scored along the way."""

import copy
import io
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rodeo_agents.scoring.scores import Evaluation
from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.running import worker
from rodeo_agents.user_code import BoundPolicy, Child, Envs, Job, Program, Uncertainties, UserAgent, run_alone
from rodeo_env.adapters import (
    CallOptions,
    EnvLike,
    as_table,
    frozen_normalisers,
    generators_among,
    global_sources,
    held_normaliser,
    is_stock,
    require_reset_stated,
)
from rodeo_env.utils import InputError, available_memory

CURVE_EPISODES = 100
# A learner may finish its episode or its rollout. One that goes on past this is stopped, and scored as it stands.
OVERRUN_SHARE, OVERRUN_STEPS_PER_ENV = 0.1, 4096
FIRST_STEPS = 1000
MOST_STATES_SAVED = 2_000_000


class _BudgetSpent(BaseException):
    pass


class _Meter:
    """It keeps a learner to its budget, and draws its curve."""

    def __init__(self, task: Task, program: Program, envs: Envs, budget: int) -> None:
        self._learner: tuple[Any, EnvLike | None] | None = None  # while it is set, it is scored now and then
        self.curve: list[dict[str, Any]] = []
        self.with_users_critic: list[dict[str, Any]] = []  # the points for which `score` was given a critic
        self.first_error: str | None = None  # why the curve lacks a point
        self._arena, self._program, self._envs, self._budget = task, program, envs, budget
        self._next, self._width, self._begun = worker.segment_steps(0, budget, budget), 1, 0.0
        self._begun = self.seconds

    @property
    def seconds(self) -> float:
        return time.process_time() - self._begun

    def before_steps(self, count: int) -> None:
        steps, self._width = self._envs.steps, max(self._width, count, self._envs.members)
        if steps >= self._next:
            if steps > self._budget * (1 + OVERRUN_SHARE) + OVERRUN_STEPS_PER_ENV * self._width:
                raise _BudgetSpent
            self._next = steps + worker.segment_steps(steps, self._budget, self._budget)
            if self._learner and steps < self._budget:
                self._score_a_copy(*self._learner)

    def train(self, learner: Any, env: EnvLike | None) -> None:
        self._learner = learner, env
        with suppress(_BudgetSpent):
            learner.learn(self._budget)

    def score(
        self,
        policy: Any,
        env: EnvLike | None = None,
        *,
        critic: Any = None,
        discount: float | None = None,
        reward_scale: float | None = None,
    ) -> Any:
        """Score the policy as it stands, and add that point to its learning curve.

        Args:
            policy: Any that `evaluate` or `simulate` takes.
            env: The env that the policy reads. By default, one like those that it has trained on.
            critic: As for `diagnose`. The point then also has this critic's error and bias.
            discount: As for `diagnose`.
            reward_scale: As for `diagnose`.

        Returns:
            What `evaluate` returns or, for a policy that has no exact score, what `simulate` does.
        """
        keywords = {"critic": critic, "discount": discount, "reward_scale": reward_scale}
        keywords = {name: value for name, value in keywords.items() if value is not None}
        if keywords and self._arena.test:
            raise InputError("a critic can be compared with the truth on one game, and not on a set of levels")
        with self._aside() as seconds:
            built = self._program.as_played(policy, env, self._envs)
            with suppress(Exception):  # a policy that cannot be copied is scored itself, since that was asked for
                built = self._copy(built)
            return self._add_point(built, seconds, keywords)

    def _score_a_copy(self, learner: Any, env: EnvLike | None) -> None:
        """Add a point unasked. An error must not end the training, so it is kept for the report."""
        try:
            with self._aside() as seconds:
                built = self._program.as_played(learner, env, self._envs)
                self._add_point(self._copy(built), seconds, {})
        except Exception as error:  # it may be unable to act until it has finished learning
            self.first_error = self.first_error or f"the learning curve lacks points: {_described(error)}"

    def _add_point(self, built: BoundPolicy, seconds: float, critic: dict[str, Any]) -> Any:
        with self.trusting_new_normalisers(built):
            found = worker.score_for_curve(self._arena, built, CURVE_EPISODES)
            point = worker.curve_point(self._arena, built, found, self._envs.steps or None, seconds, len(self.curve))
            if critic:
                point = {name: value for name, value in point.items() if name not in worker.CRITIC_METRICS}
                point |= worker.critic_metrics(self._arena, built, **critic)
                self.with_users_critic.append(point)
        self.curve.append(point)
        return found.result

    def trusting_new_normalisers(self, built: BoundPolicy) -> AbstractContextManager[None]:
        """Accept a normaliser that has seen almost no data, for as long as the learner has seen little more."""
        return frozen_normalisers(built.env) if self._envs.steps < FIRST_STEPS else nullcontext()

    def _copy(self, built: BoundPolicy) -> BoundPolicy:
        """Return a copy to score, since calling a learner may disturb it, as when it notes each action it takes."""
        if is_stock(built.policy):
            return built
        shared = {id(each): each for each in [*sys.modules.values(), self._envs.make]}
        twin = copy.deepcopy(built._replace(uncertainties=Uncertainties()), shared)
        return built if twin.policy is built.policy else twin  # a function is not copied, and may read the env

    def finished_curve(self, built: BoundPolicy, found: Evaluation, seconds: float) -> list[dict[str, Any]]:
        """Return the curve, ending in the final policy's point. That keeps any critic that was given at its step."""
        steps = self._envs.steps
        last = worker.score_for_curve(self._arena, built) if self._arena.test else found
        point = worker.curve_point(self._arena, built, last, steps or None, seconds, 0)
        if self.with_users_critic:
            latest = self.with_users_critic[-1]
            point = {name: value for name, value in point.items() if name not in worker.CRITIC_METRICS}
            if latest["steps"] == steps:
                point |= {name: value for name, value in latest.items() if name in worker.CRITIC_METRICS}
        return [*(earlier for earlier in self.curve if earlier["steps"] != steps), point]

    @contextmanager
    def _aside(self) -> Iterator[float]:
        """Neither steps nor seconds are counted meanwhile, and the global generators go on as if nothing had drawn."""
        seconds = self.seconds
        try:
            with self._envs.counting(False), ExitStack() as undo:
                for generator in generators_among(global_sources()):
                    undo.callback(generator.set, generator.get())
                yield seconds
        finally:
            self._begun += self.seconds - seconds


def run_user_agent(
    agent: UserAgent, task: Task, seed: int | None, budget: int, arguments: dict[str, Any]
) -> worker.Finished:
    """A worker calls this, and waits for the process in which the agent runs."""
    work = partial(_train_and_score, task, budget, arguments)
    return run_alone(Job(agent, work, seed or 0, memory=available_memory(), records_inputs=True))


def _train_and_score(
    task: Task, budget: int, arguments: dict[str, Any], program: Program, child: Child
) -> worker.Finished:
    envs = program.envs(task.source, task.limit)
    envs.warm_up()
    meter = _Meter(task, program, envs, budget)
    envs.before_steps = meter.before_steps
    with envs.counting():
        try:
            asked = {"steps": budget, "score": meter.score} if program.trains_itself else {}
            policy, env = program.call(envs, **asked, **arguments)
        except _BudgetSpent:
            raise InputError(
                f"it went far past its {budget:,} steps before it returned a policy; give it more --steps"
            ) from None
        if policy is None:
            raise InputError("it returned None; it must return its policy")
        learns = program.trains_itself or (program.is_builder and hasattr(policy, "learn"))
        require_reset_stated(policy, program.stated.get("reset"))  # now, and not after it has been trained
        if not learns:
            program.require_trained(policy, envs)
        elif not program.trains_itself:
            meter.train(policy, env)
    seconds, curve = meter.seconds, meter.curve
    with envs.counting(False), ExitStack() as stack:
        built = program.as_played(policy, env, envs)
        if learns:
            stack.enter_context(meter.trusting_new_normalisers(built))
            built = built._replace(uncertainties=built.uncertainties._replace(other_kinds=()))
        found = worker.final_score(task, built)
        if learns or envs.steps:
            curve = meter.finished_curve(built, found, seconds)
        score = worker.record_of(task, built, found, curve)
        assert child.inputs
        score["inputs"] = child.inputs.digests()
        if program.agent.path:
            score["inputs"].pop(Path(program.agent.path).name, None)  # the run's identity has that
        if meter.first_error:
            score["curve_errors"] = [meter.first_error]
        if not learns:
            return worker.Finished(score, {})
        has_table = found.why_sampled is None and not task.test and task.game.n_states <= MOST_STATES_SAVED
        files, errors = _saved(built, has_table)
        if errors:
            score["save_errors"] = errors
        return worker.Finished(score, files)


def _saved(built: BoundPolicy, has_table: bool) -> tuple[dict[str, bytes], list[str]]:
    """Return what was learned as files by name, and what went wrong. No error here may cost the run its score."""
    savers = {"policy.npy": _as_table_file} if has_table else {}
    if hasattr(built.policy, "save"):
        savers["the model"] = _as_own_files
    if not savers:
        return {}, ["the model was not saved: it has no method `save(path)`, and cannot be written as a table."]
    files: dict[str, bytes] = {}
    errors = []
    for what, saver in savers.items():
        try:
            files |= saver(built)
        except Exception as error:  # a user's code may raise anything
            errors.append(f"{what} was not saved: {_described(error)}")
    return files, errors


def _as_table_file(built: BoundPolicy) -> dict[str, bytes]:
    table = io.BytesIO()
    np.save(table, as_table(built.env, built.policy, CallOptions(**built.keywords)))
    return {"policy.npy": table.getvalue()}


def _as_own_files(built: BoundPolicy) -> dict[str, bytes]:
    """Return the files that the learner's own `save` writes, and those of any normaliser that it holds."""
    learner: Any = built.policy
    with tempfile.TemporaryDirectory() as folder:
        learner.save(str(Path(folder, "model")))
        if normaliser := held_normaliser(learner):
            normaliser.save(str(Path(folder, "model-normaliser.pkl")))
        paths = [path for path in Path(folder).rglob("*") if path.is_file()]
        if not paths:
            raise InputError("its `save(path)` wrote nothing at that path")
        return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error!s:.300}"
