"""The truth about a user's policy, and any critic beside it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from rodeo_env.adapters.calling import sb3_models
from rodeo_env.adapters.calling.actor import Actor, QueryMode
from rodeo_env.adapters.calling.actor_setup import takes_tensors
from rodeo_env.adapters.calling.batch_detection import first_accepted, quickest_way
from rodeo_env.adapters.calling.policies import AS_TENSOR, ByObservation, agent_of
from rodeo_env.adapters.calling.queries import ask, shown_to
from rodeo_env.adapters.checking.chains import checked_chain, exact_actor
from rodeo_env.adapters.checking.verification import Opening
from rodeo_env.adapters.protocol import CallOptions, Critic, EnvLike, Observation, PolicyLike, Reset, Start
from rodeo_env.adapters.public import reward_scale as scales
from rodeo_env.adapters.public.gradients import gradient_of, in_batches
from rodeo_env.adapters.reading.answers import Answers, ValueReader, as_numbers
from rodeo_env.adapters.reading.batches import member
from rodeo_env.adapters.reading.borrowed_env import borrowed
from rodeo_env.adapters.reading.probe import Probe, probing
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.core import game_of, unfinished_states
from rodeo_env.envs import RodeoEnv
from rodeo_env.evaluation import LONGEST_LIMIT, SHORTEST_LIMIT, Diagnosis, GroundTruth, as_probabilities, diagnosis_of
from rodeo_env.utils import InputError, number_between, require_memory, whole_number

if TYPE_CHECKING:
    from rodeo_env.markov import Effort

BYTES_PER_STATE = 600
CriticLike: TypeAlias = np.ndarray | list[Any] | Callable[[Observation], object]


class _Opened(NamedTuple):
    actor: Actor
    probe: Probe
    opening: Opening


@dataclass(frozen=True)
class _Source:
    """A user's env and policy, which a `GroundTruth` may come back to."""

    env: EnvLike
    policy: PolicyLike
    calling: CallOptions
    start: Start = None
    limit: int | None = None
    reward_scale: float | None = None

    @contextmanager
    def opened(self) -> Iterator[_Opened]:
        with exact_actor(self.env, self.policy, self.start, self.limit, self.calling) as (actor, opening):
            game = game_of(self.env)
            require_memory(BYTES_PER_STATE * game.n_states, f"The ground truth of {game.n_states:,} states")
            whole_number("limit", actor.env.limit or 1, 1, LONGEST_LIMIT)
            with probing(actor.env, any_start=self.start is not None) as probe:
                yield _Opened(actor, probe, opening)

    def observations(self, states: np.ndarray, is_one: bool) -> Observation:
        with self.opened() as (actor, probe, _):
            batch = shown_to(actor, probe, states)[0]
            return member(actor.env.wrapped.observation_space, batch, 0) if is_one else batch

    def estimates(
        self, critic: CriticLike, states: np.ndarray, batched: bool | None, reward_scale: float | None
    ) -> np.ndarray:
        scale = _checked(reward_scale) or self.reward_scale or scales.of_plain_critic(WrappedEnv(self.env))
        with self.opened() as (actor, probe, _):
            return _read(critic, actor, probe, states, batched) / scale


def ground_truth(
    env: EnvLike,
    policy: PolicyLike,
    discount: float = 0.99,
    *,
    start: Start = None,
    limit: int | None = None,
    deterministic: bool | None = None,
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
        deterministic: As for `evaluate`.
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
    source = _Source(env, policy, CallOptions(deterministic, batched, reset), start, limit, _checked(reward_scale))
    with source.opened() as opened:
        return _truth(source, opened, discount, everywhere=True)


def diagnose(
    env: EnvLike,
    model: PolicyLike,
    *,
    critic: CriticLike | None = None,
    discount: float | None = None,
    reward_scale: float | None = None,
    start: Start = None,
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
        deterministic: As for `evaluate`, but by default an actor-critic's sampled policy is followed.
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
    if own and deterministic is None:
        deterministic = own.is_greedy
    source = _Source(env, model, CallOptions(deterministic, batched, reset), start)
    with source.opened() as opened:
        actor, probe, _ = opened
        truth = _truth(source, opened, discount, False, Effort.bounded() if bounded else None)
        states, reader = truth.chain.states(), ValueReader(truth.policy.shape[1])
        if critic is not None:
            estimates = _read(critic, actor, probe, states, None)
        elif own:
            parts = in_batches(states)
            estimates = reader.joined(
                [reader.many(own.estimates(shown_to(actor, probe, each)[0]), len(each)) for each in parts]
            )
        slope = gradient_of(actor, probe, own, truth) if gradient else None
        return diagnosis_of(truth, estimates / scale, slope, wrapped.limit or SHORTEST_LIMIT)


def as_table(env: EnvLike, policy: PolicyLike, calling: CallOptions) -> np.ndarray:
    """A policy as an array by state number, of the game's own actions or their probabilities."""
    with _Source(env, policy, calling, {}).opened() as (actor, probe, _):
        game = probe.game
        states = unfinished_states(game)
        answers = probe.bare_answers(states, ask(actor, probe, states))
    table = np.zeros(game.n_states, np.int8) if answers.ndim == 1 else np.eye(game.n_actions)[[0] * game.n_states]
    table[states] = answers
    return table


def _truth(
    source: _Source, opened: _Opened, discount: float, everywhere: bool, effort: "Effort | None" = None
) -> GroundTruth:
    """Its actions are the env's own if those are `Discrete`, and otherwise the game's."""
    actor, probe, opening = opened
    game, is_own = probe.game, probe.reader.count > 0
    count = probe.reader.count or game.n_actions
    policy = np.full((game.n_states, count), 1 / count)

    def on_answers(states: np.ndarray, answers: Answers) -> None:
        if not is_own:
            answers = probe.bare_answers(states, answers)
        elif isinstance(answers, list):
            raise InputError(f"the policy's actions must be of the env's `action_space`, which is {probe.reader.space}")
        policy[states] = as_probabilities(answers, count)

    chain, bare_actions = checked_chain(actor, probe, opening, everywhere=everywhere, on_answers=on_answers), None
    if is_own and actor.env.changes_actions:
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


def _read(critic: CriticLike, actor: Actor, probe: Probe, states: np.ndarray, batched: bool | None) -> np.ndarray:
    """A row for each state. A function is shown what the policy is."""
    game, reader = probe.game, ValueReader(probe.reader.count or probe.game.n_actions)
    if not callable(critic):
        table = as_numbers(critic)
        if table is None or table.shape[:1] not in ((game.n_states,), (game.n_states + game.lethal,)):
            raise InputError(f"a critic's table needs a row for each of {game.n_states:,} states, not {critic!r:.60}")
        return reader.many(table[states], len(states))
    actor = replace(actor, agent=critic, way=QueryMode.PLAIN)
    if not (observer_for := actor.policy.observer_for):
        return _call(replace(actor, policy=ByObservation(critic, reader, actor.env.note_read)), probe, states, batched)
    own = RodeoEnv(game.corral, observation=observer_for(game).kind, **game.options)  # it shows what the agent reads
    with borrowed(WrappedEnv(own), None) as lent, probing(lent) as own_probe:
        return _call(replace(actor, env=lent, policy=ByObservation(critic, reader)), own_probe, states, batched)


def _call(critic: Actor, probe: Probe, states: np.ndarray, said: bool | None) -> np.ndarray:
    forms = [False, True] if said is None else [said]
    try:
        batched = first_accepted(forms, lambda batched: ask(replace(critic, batched=batched), probe, states[:1]))
    except Exception as error:
        if takes_tensors(critic.agent, error):
            raise InputError(
                f"the critic takes tensors, and is given numpy arrays; pass `lambda obs: critic({AS_TENSOR})`"
            ) from error
        raise
    critic = replace(critic, batched=batched)
    return np.asarray(ask(replace(critic, way=quickest_way(critic, probe, states, said)), probe, states))


def _checked(reward_scale: float | None) -> float | None:
    return None if reward_scale is None else number_between("reward_scale", reward_scale, 1e-12, 1e12)
