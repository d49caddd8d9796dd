"""A worker's run of a user's own agent. Its steps are counted, and a copy of it is scored along the way."""

import copy
import io
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from rodeo_agents.experiments import worker
from rodeo_agents.experiments.arena import Arena
from rodeo_agents.experiments.fingerprint import digest
from rodeo_agents.own import Built, Envs, Program
from rodeo_env.adapters import Calling, as_table, held_normaliser, is_stock
from rodeo_env.utils import InputError

if TYPE_CHECKING:
    from rodeo_agents.experiments.plan import Run

CURVE_EPISODES = 100
# A learner may finish its episode or its rollout. One that goes on past this is stopped, and scored as it stands.
OVERRUN_SHARE, OVERRUN_STEPS_PER_ENV = 0.1, 4096
MOST_STATES_SAVED = 2_000_000


class RunFailed(Exception):
    """The user's code raised. Its error may not survive the way back from a worker, so this holds its words."""


class _BudgetSpent(BaseException):
    pass


class _Meter:
    """It keeps a learner to its budget, and draws its curve."""

    def __init__(self, arena: Arena, program: Program, envs: Envs, budget: int) -> None:
        self.learner: Any = None  # while it is set, it is scored now and then
        self.curve: list[dict[str, Any]] = []
        self._arena, self._program, self._envs, self._budget = arena, program, envs, budget
        self._next, self._width, self._begun = worker.segment_steps(0, budget, budget), 1, 0.0
        self._begun = self.seconds

    @property
    def seconds(self) -> float:
        return time.process_time() - self._program.room.import_seconds - self._begun

    def before_steps(self, count: int) -> None:
        steps, self._width = self._envs.steps, max(self._width, count, self._envs.members)
        if steps >= self._next:
            if steps > self._budget * (1 + OVERRUN_SHARE) + OVERRUN_STEPS_PER_ENV * self._width:
                raise _BudgetSpent
            self._next = steps + worker.segment_steps(steps, self._budget, self._budget)
            if self.learner is not None and steps < self._budget:
                with suppress(Exception):  # it may be unable to act until it has finished learning
                    self._add_point(self.learner, must_copy=True)

    def score(self, policy: Any) -> Any:
        """The policy's figures as it stands, which also become a point of its curve."""
        return self._add_point(policy, must_copy=False)

    def _add_point(self, policy: Any, must_copy: bool) -> Any:
        with self._aside() as seconds:
            built = self._program.as_played(policy, self._envs)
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
            twin = copy.deepcopy(Built(built.policy, built.env, built.keywords), shared)
        except Exception:  # a user's `__getstate__` may raise anything
            return None
        return built if twin.policy is built.policy else twin  # a function is not copied, and may read the env

    @contextmanager
    def _aside(self) -> Iterator[float]:
        """Neither steps nor seconds are counted meanwhile."""
        seconds = self.seconds
        try:
            with self._envs.counting(False), self._program.room.undisturbed():
                yield seconds
        finally:
            self._begun += self.seconds - seconds


def run_own(run: "Run", _: object) -> worker.Finished:
    entrant: Any = run.entrant
    program = Program(entrant.agent, run.seed or 0)
    try:
        with program.room.entered(), threadpool_limits(1):
            score, files = _run(run, program, entrant.steps, entrant.arguments)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # even a call of `exit` ends only this run
        failure = program.explain(error)
        raise RunFailed(failure.words, failure.traceback) from None
    folder = program.room.folder
    inputs = {
        Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix(): (
            "edited during the run" if content is None else digest(content)
        )
        for path, content in program.room.inputs().items()
        if str(path) != entrant.agent.path
    }
    return worker.Finished(score | {"inputs": inputs}, files)


def _run(run: "Run", program: Program, budget: int, arguments: dict[str, Any]) -> worker.Finished:
    arena, envs = run.arena, program.envs(run.arena.source, run.arena.limit)
    envs.warm_up()
    meter = _Meter(arena, program, envs, budget)
    envs.before_steps = meter.before_steps
    with envs.counting():
        try:
            asked = {"steps": budget, "score": meter.score} if program.is_script else {}
            policy = program.call(envs, **asked, **arguments)
        except _BudgetSpent:
            raise InputError(
                f"it went far past its {budget:,} steps before it returned a policy; give it more --steps"
            ) from None
        if policy is None:
            raise InputError("it returned None; it must return its policy")
        if learns := program.is_builder and not program.is_script and hasattr(policy, "learn"):
            meter.learner = policy
            with suppress(_BudgetSpent):
                policy.learn(budget)
        elif not program.is_script:
            program.require_trained(policy, envs)
    seconds, learns = meter.seconds, learns or program.is_script
    with envs.counting(False):
        built = program.as_played(policy, envs)
        built = built._replace(other_envs={}, blank=None) if learns else built
        found, curve = worker.final_score(arena, built), meter.curve
        if learns or envs.steps:
            curve = [point for point in curve if point["steps"] != envs.steps]
            last = worker.score_for_curve(arena, built) if arena.test else found
            curve.append(worker.curve_point(arena, built, last, envs.steps or None, seconds, 0))
        has_table = found.why_sampled is None and not arena.test and arena.game.n_states <= MOST_STATES_SAVED
        return worker.Finished(worker.record_of(run, built, found, curve), _files(built, has_table) if learns else {})


def _files(built: Built, has_table: bool) -> dict[str, bytes]:
    """What was learned: as a table that the commands take, and as the learner's own `save` writes it."""
    files = {}
    with suppress(Exception):  # the score is worth keeping whatever happens here
        if has_table:
            np.save(table := io.BytesIO(), as_table(built.env, built.policy, Calling(**built.keywords)))
            files["policy.npy"] = table.getvalue()
    with suppress(Exception), tempfile.TemporaryDirectory() as folder:
        built.policy.save(str(Path(folder, "model")))
        if normaliser := held_normaliser(built.policy):
            normaliser.save(str(Path(folder, "model-normaliser.pkl")))
        files |= {
            str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
        }
    return files
