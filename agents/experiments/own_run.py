"""A worker's run of a user's own agent. The envs that it is handed count its steps, and score it along the way."""

import io
import random
import sys
import tempfile
import time
import traceback
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rodeo_agents.experiments.plan import Run
from rodeo_agents.experiments.scoring import score_policy
from rodeo_agents.experiments.worker import Finished, curve_point, leg_steps, record_of
from rodeo_agents.own import Built, OwnAgent
from rodeo_env.adapters import Calling, as_table
from rodeo_env.envs import StepCounter

CURVE_EPISODES = 100
# A learner may finish its episode or its rollout. One that goes on past this is stopped, and scored as it stands.
OVERRUN_SHARE, OVERRUN_STEPS_PER_ENV = 0.1, 4096
MOST_STATES_SAVED = 2_000_000


class RunFailed(Exception):
    """The user's code raised. Its error may not survive the way back from a worker, so this holds its words."""


class _BudgetSpent(BaseException):
    pass


class _Meter(StepCounter):
    def __init__(self, run: Run, budget: int) -> None:
        self.built: Built | None = None
        self.steps, self.curve = 0, list[dict[str, Any]]()
        self._run, self._budget, self._next, self._envs = run, budget, leg_steps(0, budget, budget), 1
        self._begun = time.process_time()

    @property
    def seconds(self) -> float:
        return time.process_time() - self._begun

    def __call__(self, count: int) -> None:
        """Before `count` more steps are taken."""
        if self.steps >= self._next:
            self._envs = max(self._envs, count)
            if self.steps > self._budget * (1 + OVERRUN_SHARE) + OVERRUN_STEPS_PER_ENV * self._envs:
                raise _BudgetSpent
            self._next = self.steps + leg_steps(self.steps, self._budget, self._budget)
            if self.built and self.steps < self._budget:
                self._add_point(self.built)
        self.steps += count

    def _add_point(self, built: Built) -> None:
        seconds, arena = self.seconds, self._run.arena
        with suppress(Exception):  # it may be unable to act until it has finished learning
            score = score_policy(arena.game, built.env, built.policy, arena.limit, episodes=CURVE_EPISODES)
            self.curve.append(curve_point(self._run, built, score, self.steps, seconds, len(self.curve)))
        self._begun += self.seconds - seconds


def run_own(run: Run) -> Finished:
    agent = run.settings
    assert isinstance(agent, OwnAgent)
    try:
        with redirect_stdout(sys.stderr), threadpool_limits(1):
            return _run(run, agent)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # even a call of `exit` ends only this run
        raise RunFailed(agent.explain(error)[0], "".join(traceback.format_exception(error))) from None


def _run(run: Run, agent: OwnAgent) -> Finished:
    arena, seed = run.arena, run.seed or 0
    is_builder = agent.is_builder  # which runs its file, and so imports what is to be seeded
    _seed_generators(seed)
    meter = _Meter(run, agent.steps)
    try:
        built = agent.build(arena.game, arena.limit, seed, meter)
    except _BudgetSpent:
        raise RuntimeError(f"it spent its {agent.steps:,} steps before it was built; give it more --steps") from None
    if learns := is_builder and hasattr(built.policy, "learn"):
        meter.built = built
        with suppress(_BudgetSpent):
            built.policy.learn(agent.steps)
    seconds, score = meter.seconds, score_policy(arena.game, built.env, built.policy, arena.limit)
    if learns or meter.steps:
        meter.curve.append(curve_point(run, built, score, meter.steps, seconds, 0))
    files = _files(built, score.why_sampled is None and arena.game.n_states <= MOST_STATES_SAVED) if learns else {}
    return Finished(record_of(run, score, meter.curve) | {"digest": agent.digest}, files)


def _seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def _files(built: Built, is_exact: bool) -> dict[str, bytes]:
    """What was learned: as a table that the commands take, and as the learner's own `save` writes it."""
    files = {}
    with suppress(Exception):  # the score is worth keeping whatever happens here
        if is_exact:
            np.save(table := io.BytesIO(), as_table(built.env, built.policy, Calling()))
            files["policy.npy"] = table.getvalue()
    with suppress(Exception), tempfile.TemporaryDirectory() as folder:
        built.policy.save(str(Path(folder, "model")))
        if normaliser := getattr(built.policy, "get_vec_normalize_env", lambda: None)():
            normaliser.save(str(Path(folder, "model-normaliser.pkl")))
        files |= {
            str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
        }
    return files
