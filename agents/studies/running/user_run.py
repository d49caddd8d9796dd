"""A study's run of a user's own agent, which is trained, scored and saved in a process of its own."""

import io
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.records import InputDigests
from rodeo_agents.studies.running import worker
from rodeo_agents.studies.running.monitor import BudgetSpent, TrainingMonitor, describe_error
from rodeo_agents.user_code import BoundPolicy, Child, Job, Program, UserAgent, lf_digests, run_alone
from rodeo_env.adapters import CallOptions, WrappedEnv, as_table, held_normaliser, require_reset_stated
from rodeo_env.utils import InputError, available_memory

MOST_STATES_SAVED = 2_000_000  # in `policy.npy`


def run_user_agent(
    agent: UserAgent, task: Task, seed: int | None, budget: int, arguments: dict[str, Any]
) -> worker.Finished:
    """Score a user's agent in a new process, after training it if it learns. `arguments` go to its builder."""
    work = partial(_train_and_score, task, budget, arguments)
    return run_alone(Job(agent, work, seed or 0, memory=available_memory(), records_inputs=True))


def _train_and_score(
    task: Task, budget: int, arguments: dict[str, Any], program: Program, child: Child
) -> worker.Finished:
    """Do the whole run, in the agent's own process."""
    envs = program.envs(task.source, task.limit)
    envs.warm_up()
    monitor = TrainingMonitor(task, program, envs, budget)
    envs.before_steps = monitor.before_steps
    with envs.counting():
        training_arguments = {"steps": budget, "score": monitor.score} if program.trains_itself else {}
        try:
            policy, env = program.call(envs, **training_arguments, **arguments)
        except BudgetSpent:
            raise InputError(
                f"your code went far past its {budget:,}-step budget before it returned a policy; give it more --steps"
            ) from None
        if policy is None:
            raise InputError("your code returned None; it must return its policy")
        learns = program.trains_itself or (program.is_builder and hasattr(policy, "learn"))
        require_reset_stated(policy, program.stated.get("reset"))  # now, and not after it has been trained
        if not learns:
            program.require_trained(policy, envs)
        elif not program.trains_itself:
            monitor.train(policy, env)
    seconds = monitor.seconds

    with envs.counting(False), ExitStack() as stack:
        bound_policy = program.as_played(policy, env, envs)
        if learns:
            stack.enter_context(monitor.trusting_new_normalisers(bound_policy))
            # It has trained on this observation, so there is no doubt about which one it reads.
            uncertainties = bound_policy.uncertainties._replace(other_kinds=())
            bound_policy = bound_policy._replace(uncertainties=uncertainties)
        evaluation = worker.final_score(task, bound_policy)
        curve = monitor.curve
        if learns or envs.steps:
            curve = monitor.finished_curve(bound_policy, evaluation, seconds)
        measurements = worker.measure(task, bound_policy, evaluation, curve)
        measurements["observation"] = WrappedEnv(bound_policy.env).setup.observer.kind
        measurements["inputs"] = _input_digests(program.agent, child)
        measurements["lf_digests"] = lf_digests(program.agent.files(measurements["inputs"]))
        if monitor.first_error:
            measurements["curve_errors"] = [monitor.first_error]
        if not learns:
            return worker.Finished(measurements, files={})

        has_table = evaluation.why_sampled is None and not task.test and task.game.n_states <= MOST_STATES_SAVED
        files, errors = _save(bound_policy, has_table)
        if errors:
            measurements["save_errors"] = errors
        return worker.Finished(measurements, files)


def _input_digests(agent: UserAgent, child: Child) -> InputDigests:
    """Return the digests of the files that the run has read, but not of the agent's file: its identity has that."""
    assert child.inputs
    digests = child.inputs.digests()
    if agent.path:
        digests.pop(Path(agent.path).name, None)
    return digests


def _save(policy: BoundPolicy, has_table: bool) -> tuple[dict[str, bytes], list[str]]:
    """Return what was learned as files by name, and what went wrong. No error here may cost the run its score."""
    savers = {}
    if has_table:
        savers["policy.npy"] = _table_file
    if hasattr(policy.policy, "save"):
        savers["the model"] = _model_files
    if not savers:
        return {}, ["the model was not saved: it has no method `save(path)`, and cannot be written as a table."]
    files: dict[str, bytes] = {}
    errors = []
    for description, saver in savers.items():
        try:
            files |= saver(policy)
        except Exception as error:  # a user's code may raise anything
            errors.append(f"{description} was not saved: {describe_error(error)}")
    return files, errors


def _table_file(policy: BoundPolicy) -> dict[str, bytes]:
    """Return `policy.npy`, which holds the policy as a table over the states."""
    table = as_table(policy.env, policy.policy, CallOptions(**policy.keywords))
    file = io.BytesIO()
    np.save(file, table)
    return {"policy.npy": file.getvalue()}


def _model_files(policy: BoundPolicy) -> dict[str, bytes]:
    """Return the files that the learner's own `save` writes, and those of any normaliser that it holds."""
    learner: Any = policy.policy
    with tempfile.TemporaryDirectory() as folder:
        learner.save(str(Path(folder, "model")))
        if normaliser := held_normaliser(learner):
            normaliser.save(str(Path(folder, "model-normaliser.pkl")))
        paths = [path for path in Path(folder).rglob("*") if path.is_file()]
        if not paths:
            raise InputError("its `save(path)` wrote nothing at that path")
        return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
