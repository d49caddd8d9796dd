"""A study's run of a user's own agent. Its steps are counted, and a copy of it is scored along the way."""

import copy
import io
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rodeo_agents.experiments import worker
from rodeo_agents.experiments.arena import Arena
from rodeo_agents.own import Built, Child, Doubts, Envs, Job, OwnAgent, Program, run_alone
from rodeo_env.adapters import Calling, EnvLike, as_table, generators_among, global_sources, held_normaliser, is_stock
from rodeo_env.utils import InputError, available_memory

CURVE_EPISODES = 100
# A learner may finish its episode or its rollout. One that goes on past this is stopped, and scored as it stands.
OVERRUN_SHARE, OVERRUN_STEPS_PER_ENV = 0.1, 4096
MOST_STATES_SAVED = 2_000_000


class _BudgetSpent(BaseException):
    pass


class _Meter:
    """It keeps a learner to its budget, and draws its curve."""

    def __init__(self, arena: Arena, program: Program, envs: Envs, budget: int) -> None:
        self._learner: tuple[Any, EnvLike | None] | None = None  # while it is set, it is scored now and then
        self.curve: list[dict[str, Any]] = []
        self._arena, self._program, self._envs, self._budget = arena, program, envs, budget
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
                with suppress(Exception):  # it may be unable to act until it has finished learning
                    self._add_point(*self._learner, must_copy=True)

    def train(self, learner: Any, env: EnvLike | None) -> None:
        self._learner = learner, env
        with suppress(_BudgetSpent):
            learner.learn(self._budget)

    def score(self, policy: Any, env: EnvLike | None = None) -> Any:
        """The policy's figures as it stands, which also become a point of its curve."""
        return self._add_point(policy, env, must_copy=False)

    def _add_point(self, policy: Any, env: EnvLike | None, must_copy: bool) -> Any:
        with self._aside() as seconds:
            built = self._program.as_played(policy, env, self._envs)
            # Calling a learner may disturb it, as when it notes each action for its next update.
            twin = built if is_stock(policy) else self._copy(built)
            if twin is None and must_copy:
                return None
            found, steps = worker.score_for_curve(self._arena, twin or built, CURVE_EPISODES), self._envs.steps or None
            self.curve.append(worker.curve_point(self._arena, twin or built, found, steps, seconds, len(self.curve)))
            return found.result

    def _copy(self, built: Built) -> Built | None:
        shared = {id(each): each for each in [*sys.modules.values(), self._envs.make]}
        try:
            twin = copy.deepcopy(built._replace(doubts=Doubts()), shared)
        except Exception:  # a user's `__getstate__` may raise anything
            return None
        return built if twin.policy is built.policy else twin  # a function is not copied, and may read the env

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


def run_own(agent: OwnAgent, arena: Arena, seed: int | None, budget: int, arguments: dict[str, Any]) -> worker.Finished:
    """A worker calls this, and waits for the process in which the agent runs."""
    task = partial(_train_and_score, arena, budget, arguments)
    return run_alone(Job(agent, task, seed or 0, memory=available_memory(), records_inputs=True))


def _train_and_score(
    arena: Arena, budget: int, arguments: dict[str, Any], program: Program, child: Child
) -> worker.Finished:
    envs = program.envs(arena.source, arena.limit)
    envs.warm_up()
    meter = _Meter(arena, program, envs, budget)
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
        if not learns:
            program.require_trained(policy, envs)
        elif not program.trains_itself:
            meter.train(policy, env)
    seconds, curve = meter.seconds, meter.curve
    with envs.counting(False):
        built = program.as_played(policy, env, envs)
        if learns:
            built = built._replace(doubts=built.doubts._replace(other_kinds=()))
        built, found = worker.final_score(arena, built)
        if learns or envs.steps:
            curve = [point for point in curve if point["steps"] != envs.steps]
            last = worker.score_for_curve(arena, built) if arena.test else found
            curve.append(worker.curve_point(arena, built, last, envs.steps or None, seconds, 0))
        score = worker.record_of(arena, built, found, curve)
        assert child.inputs
        score["inputs"] = child.inputs.digests()
        if program.agent.path:
            score["inputs"].pop(Path(program.agent.path).name, None)  # the run's identity has that
        has_table = found.why_sampled is None and not arena.test and arena.game.n_states <= MOST_STATES_SAVED
        return worker.Finished(score, _files(built, has_table) if learns else {})


def _files(built: Built, has_table: bool) -> dict[str, bytes]:
    """What was learned: as a table that the commands take, and as the learner's own `save` writes it."""
    files: dict[str, bytes] = {}
    policy: Any = built.policy
    with suppress(Exception):  # the score is worth keeping whatever happens here
        if has_table:
            np.save(table := io.BytesIO(), as_table(built.env, built.policy, Calling(**built.keywords)))
            files["policy.npy"] = table.getvalue()
    with suppress(Exception), tempfile.TemporaryDirectory() as folder:
        policy.save(str(Path(folder, "model")))
        if normaliser := held_normaliser(built.policy):
            normaliser.save(str(Path(folder, "model-normaliser.pkl")))
        files |= {
            str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
        }
    return files
