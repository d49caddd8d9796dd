"""The truth about a user's policy, and any critic beside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rodeo_env.adapters import reward_scale as scales
from rodeo_env.adapters import sb3_models
from rodeo_env.adapters.answers import ValueReader, as_numbers
from rodeo_env.adapters.asking import BATCH_SIZES, Asker, Way, answers_batches_alike
from rodeo_env.adapters.batches import member
from rodeo_env.adapters.chains import build_chain, exact_session, quickest_asker
from rodeo_env.adapters.objects import reachable
from rodeo_env.adapters.policies import Function, agent_of, is_table
from rodeo_env.adapters.probe import probing
from rodeo_env.adapters.protocol import Critic
from rodeo_env.adapters.session import Calling, Reset, Session
from rodeo_env.adapters.wrapped_env import WrappedEnv
from rodeo_env.core import game_of, unfinished_states
from rodeo_env.evaluation import LONGEST_LIMIT, SHORTEST_LIMIT, Diagnosis, Gradient, GroundTruth, diagnosis_of
from rodeo_env.utils import InputError, number_between, require_memory, whole_number

BYTES_PER_STATE = 600


@dataclass(frozen=True)
class _Source:
    """A user's env and policy, which a `GroundTruth` may come back to."""

    env: Any
    policy: Any
    calling: Calling
    start: Any = None
    limit: int | None = None
    reward_scale: float | None = None

    @contextmanager
    def opened(self) -> Iterator[tuple[Session, Asker]]:
        with exact_session(self.env, self.policy, self.start, self.limit, self.calling) as found:
            game = game_of(self.env)
            require_memory(BYTES_PER_STATE * game.n_states, f"The ground truth of {game.n_states:,} states")
            whole_number("limit", found.env.limit or 1, 1, LONGEST_LIMIT)
            with probing(found.env, None, self.start is not None) as probe:
                yield found, quickest_asker(found, probe)

    def observations(self, states: np.ndarray, is_one: bool) -> Any:
        with self.opened() as (found, asker):
            batch = asker.shown(states)[0]
            return member(found.env.wrapped.observation_space, batch, 0) if is_one else batch

    def estimates(
        self, critic: Any, states: np.ndarray, batched: bool | None, reward_scale: float | None
    ) -> np.ndarray:
        scale = _checked(reward_scale) or self.reward_scale or scales.of_plain_critic(WrappedEnv(self.env))
        with self.opened() as (found, asker):
            return _read(critic, found, asker, states, batched) / scale


def ground_truth(
    env: Any,
    policy: Any,
    discount: float = 0.99,
    *,
    start: Any = None,
    limit: int | None = None,
    deterministic: bool = True,
    batched: bool | None = None,
    reset: Reset = None,
    reward_scale: float | None = None,
) -> GroundTruth:
    """The exact V, Q, advantages and visits of a policy. It is asked about every unfinished state.

    Args:
        env: As for `evaluate`, but of one game.
        policy: Any that `evaluate` takes.
        discount: From 0 to 1.
        start: Where the visits begin, in place of the env's start.
        limit: A time limit of up to a million. The env's own is not used, since a critic usually looks past it.
        deterministic: Follow a model's greedy actions; if False, the distribution that it samples from.
        batched: As for `evaluate`.
        reset: As for `evaluate`.
        reward_scale: For `critic_error`, as for `diagnose`.

    Returns:
        The figures, as returns in the game's own rewards.

    Raises:
        NotExactError: As for `evaluate`.
        ValueError: An argument is wrong.
        PrecisionError: With a discount very near 1, the policy has a loop that it leaves too rarely.
    """
    discount = number_between("discount", discount, 0, 1)
    source = _Source(env, policy, Calling(deterministic, batched, reset), start, limit, _checked(reward_scale))
    with source.opened() as (found, asker):
        return _truth(source, found, asker, discount, everywhere=True)


def diagnose(
    env: Any,
    model: Any,
    *,
    critic: Any = None,
    discount: float | None = None,
    reward_scale: float | None = None,
    start: Any = None,
    deterministic: bool | None = None,
    batched: bool | None = None,
    reset: Reset = None,
    gradient: bool = True,
    bounded: bool = False,
) -> Diagnosis:
    """Compare a critic with the truth, in the game's own rewards.

    Args:
        env: As for `evaluate`, but of one game.
        model: A Stable-Baselines3 model or one of our learners. With `critic`, any policy that `evaluate` takes.
        critic: An array by state number or a function of observations. It gives a value, or a Q-value for each action.
        discount: The one that the critic was trained for. By default the model's own.
        reward_scale: What the game's rewards were multiplied by in training. It is needed where that cannot be seen.
        start: Where the visits begin, in place of the env's start.
        deterministic: By default an actor-critic's sampled policy is followed, and any other's greedy one.
        batched: As for `evaluate`.
        reset: As for `evaluate`.
        gradient: Work out `gradient_cosine`, which takes most of the time for a large network.
        bounded: For a discount of 1, give the linear solves a few seconds' work at most.

    Returns:
        The figures, and a plot.

    Raises:
        ValueError: There is no critic, or its discount or the scale of its rewards is not known.
        NotExactError: As for `evaluate`.
        PrecisionError: With a discount of 1, the policy has a loop that it leaves too rarely.
    """
    from rodeo_env.markov import Effort

    model, wrapped = agent_of(model), WrappedEnv(env)
    own = _own_critic(model, is_needed=critic is None)
    if discount is None and own is None:
        raise InputError("pass `discount=`, the one that the critic was trained for")
    discount = own.discount if own and discount is None else number_between("discount", discount, 0, 1)
    if own and critic is None:
        scale = _checked(reward_scale) or own.reward_scale or scales.of_model(model, wrapped)
    else:
        scale = _checked(reward_scale) or scales.of_plain_critic(wrapped)
    deterministic = (not own or own.is_greedy) if deterministic is None else deterministic
    source = _Source(env, model, Calling(deterministic, batched, reset), start)
    with source.opened() as (found, asker):
        truth = _truth(source, found, asker, discount, False, Effort.bounded() if bounded else None)
        states, reader = truth.chain.states(), ValueReader(truth.policy.shape[1])
        if own and critic is None:
            parts = (own.estimates(asker.shown(part)[0]) for part in _in_batches(states))
            estimates = np.concatenate([reader.many(part, len(part)) for part in parts])
        else:
            estimates = _read(critic, found, asker, states, None)
        slope = _gradient_of(found, asker, own, truth) if gradient else None
        return diagnosis_of(truth, estimates / scale, slope, wrapped.limit or SHORTEST_LIMIT)


def as_table(env: Any, policy: Any, calling: Calling) -> np.ndarray:
    """A policy as an array by state number, of the game's own actions or their probabilities."""
    with _Source(env, policy, calling, {}).opened() as (_, asker):
        game = asker.probe.game
        states = unfinished_states(game)
        answers = asker.probe.bare_answers(states, asker.answers(states))
    table = np.zeros(game.n_states, np.int8) if answers.ndim == 1 else np.eye(game.n_actions)[[0] * game.n_states]
    table[states] = answers
    return table


def _truth(
    source: _Source, found: Session, asker: Asker, discount: float, everywhere: bool, effort: Any = None
) -> GroundTruth:
    """Its actions are the env's own if those are `Discrete`, and otherwise the game's."""
    probe, game, is_own = asker.probe, asker.probe.game, asker.probe.reader.count > 0
    count = probe.reader.count or game.n_actions
    policy = np.full((game.n_states, count), 1 / count)

    def on_answers(states: np.ndarray, answers: Any) -> None:
        if not is_own:
            answers = probe.bare_answers(states, answers)
        elif isinstance(answers, list):
            raise InputError(f"the policy's actions must be of the env's `action_space`, which is {probe.reader.space}")
        policy[states] = np.eye(count)[answers] if answers.ndim == 1 else answers

    chain, bare_actions = build_chain(found, asker, everywhere=everywhere, on_answers=on_answers), None
    if is_own and found.env.changes_actions:
        bare_actions, states = np.zeros(policy.shape, np.int64), chain.states()
        for action in range(count):
            bare_actions[states, action] = probe.bare_answers(states, np.full(len(states), action))
    return GroundTruth(chain, discount, policy, bare_actions, source, effort)


def _own_critic(model: Any, is_needed: bool) -> Critic | None:
    try:
        if sb3_models.is_model(model):
            return sb3_models.critic_of(model)
        if callable(getattr(model, "critic", None)) and hasattr(model, "observer_for"):
            return model.critic()
        raise InputError(f"{type(model).__name__} has no critic that `diagnose` can read; pass one as `critic=`")
    except InputError:
        if is_needed:
            raise
        return None


def _read(critic: Any, found: Session, asker: Asker, states: np.ndarray, batched: bool | None) -> np.ndarray:
    """A row for each state. A function is called as a policy would be: on one observation, if it takes one."""
    probe, game = asker.probe, asker.probe.game
    reader = ValueReader(probe.reader.count or game.n_actions)
    if not callable(critic):
        table = as_numbers(critic)
        if table is None or table.shape[:1] not in ((game.n_states,), (game.n_states + game.lethal,)):
            raise InputError(f"a critic's table needs a row for each of {game.n_states:,} states, not {critic!r:.60}")
        return reader.many(table[states], len(states))
    function = Function(critic, reader, found.env.note_read)
    if observer_for := found.actor.policy.observer_for:  # it is shown what the agent is, which no env returns
        found.env.is_bare, probe.observer = True, observer_for(game)
    errors = []
    for is_batched in (False, True) if batched is None else (batched,):
        actor = replace(found.actor, policy=function, batched=is_batched)
        width, found.env.width = found.env.width, actor.width
        try:
            Asker(actor, probe).answers(states[:1])
        except Exception as error:
            errors.append(error)
        else:
            trial: Any = critic if is_batched else batched is None and found.copy(critic)
            twin, tried = replace(function, function=trial), np.resize(states, BATCH_SIZES[0])
            is_alike = callable(trial) and answers_batches_alike(actor, twin, probe, tried)
            return Asker(actor, probe, Way.BATCHES if is_alike else None, twin).answers(states)
        finally:
            found.env.width = width
    raise errors[0]


def _gradient_of(found: Session, asker: Asker, own: Critic | None, truth: GroundTruth) -> Gradient | None:
    """Over the weights of a torch network, or over a logit for each entry of a table of probabilities."""
    if is_table(found.agent):
        return lambda states, weights: (truth.policy[states] * weights).ravel()
    held = reachable([found.agent], found.env.parts)
    parameters = [each for each in held if getattr(each, "requires_grad", False) is True and each.is_leaf]
    policy = found.actor.policy
    if own and own.probabilities:
        return partial(_torch_gradient, asker, own.probabilities, parameters)
    if not parameters or not isinstance(policy, Function) or policy.names - {"action_masks"}:
        return None

    def probabilities(shown: Any, masks: np.ndarray | None) -> Any:
        import torch

        def ask(observation: Any, mask: Any) -> Any:
            answer = policy.function(observation, **policy.fixed, **({} if mask is None else {"action_masks": mask}))
            return torch.as_tensor(getattr(answer, "probs", answer))

        if found.actor.batched:
            return ask(shown, masks)
        rows = shown.tolist() if shown.ndim == 1 else shown
        return torch.stack([ask(row, None if masks is None else masks[at]).ravel() for at, row in enumerate(rows)])

    shown = asker.shown(truth.chain.starts[:1].repeat(2), found.actor.wants_masks)
    if not isinstance(shown[0], np.ndarray) or policy.returns_pair or not probabilities(*shown).requires_grad:
        return None
    return partial(_torch_gradient, asker, probabilities, parameters)


def _torch_gradient(
    asker: Asker, probabilities: Any, parameters: list[Any], states: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    import torch

    total = np.zeros(sum(each.numel() for each in parameters))
    for part, rows in zip(_in_batches(states), _in_batches(weights), strict=True):
        with torch.enable_grad():
            chances = probabilities(*asker.shown(part, asker.actor.wants_masks))
            slopes = torch.autograd.grad((chances * chances.new_tensor(rows)).sum(), parameters, materialize_grads=True)
        total += torch.cat([slope.flatten() for slope in slopes]).cpu().numpy()
    return total


def _in_batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, -(-len(rows) // BATCH_SIZES[-1]))


def _checked(reward_scale: float | None) -> float | None:
    return None if reward_scale is None else number_between("reward_scale", reward_scale, 1e-12, 1e12)
