"""`ground_truth` and `diagnose`: the exact values of a user's policy, and how far a critic is from them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from rodeo_env.adapters.calling import sb3_models
from rodeo_env.adapters.calling.actor import Actor, QueryMode
from rodeo_env.adapters.calling.actor_setup import takes_tensors
from rodeo_env.adapters.calling.batch_detection import fastest_query_mode, first_accepted
from rodeo_env.adapters.calling.policies import AS_TENSOR, ByObservation, agent_of
from rodeo_env.adapters.calling.queries import ask, policy_inputs
from rodeo_env.adapters.checking.chains import checked_chain, exact_actor
from rodeo_env.adapters.checking.verification import Opening
from rodeo_env.adapters.protocol import CallOptions, Critic, EnvLike, HasCritic, Observation, PolicyLike, Reset, Start
from rodeo_env.adapters.public.gradients import gradient_of, in_batches, model_batch_size
from rodeo_env.adapters.public.reward_scale import reward_scale_of_model, reward_scale_of_plain_critic
from rodeo_env.adapters.reading.answers import Answers, ValueReader, as_numbers
from rodeo_env.adapters.reading.batches import member
from rodeo_env.adapters.reading.borrowed_env import borrowed
from rodeo_env.adapters.reading.probe import Probe, probing
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.core import game_of, unfinished_states
from rodeo_env.envs import RodeoEnv
from rodeo_env.evaluation import LONGEST_LIMIT, SHORTEST_LIMIT, Diagnosis, GroundTruth, as_probabilities, diagnosis_of
from rodeo_env.utils import CriticError, InputError, number_between, require_memory, whole_number

if TYPE_CHECKING:
    from rodeo_env.markov import Effort

BYTES_PER_STATE = 600
CriticLike: TypeAlias = np.ndarray | list[Any] | Callable[[Observation], object]


class _Opened(NamedTuple):
    """A policy that is ready to be asked about states, on a borrowed env."""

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
        """Borrow the env, play the opening (the first checks of the policy), and check that the work fits in memory."""
        with exact_actor(self.env, self.policy, self.start, self.limit, self.calling) as (actor, opening):
            game = game_of(self.env)
            require_memory(BYTES_PER_STATE * game.n_states, f"The ground truth of {game.n_states:,} states")
            whole_number("limit", actor.env.limit or 1, 1, LONGEST_LIMIT)
            with probing(actor.env, any_start=self.start is not None) as probe:
                yield _Opened(actor, probe, opening)

    def observations(self, states: np.ndarray, is_one: bool) -> Observation:
        """Return a batch of what the policy is shown in these states, or with `is_one` the first observation."""
        with self.opened() as (actor, probe, _):
            batch, _masks = policy_inputs(actor, probe, states)
            return member(actor.env.wrapped.observation_space, batch, 0) if is_one else batch

    def estimates(
        self, critic: CriticLike, states: np.ndarray, batched: bool | None, reward_scale: float | None
    ) -> np.ndarray:
        """Return a critic's row for each state, of one value or of Q-values, in the game's own rewards."""
        scale = _checked_scale(reward_scale) or self.reward_scale
        if not scale:
            scale = reward_scale_of_plain_critic(WrappedEnv(self.env))
        with self.opened() as (actor, probe, _):
            return _read_plain_critic(critic, actor, probe, states, batched) / scale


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
    """Compute the exact V, Q, advantages and visits of a policy. It is asked about every unfinished state.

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
        The values, as returns in the game's own rewards.

    Raises:
        NotExactError: As for `evaluate`.
        ValueError: An argument is wrong.
        PrecisionError: With a discount very near 1, the policy has a loop that it leaves too rarely.
    """
    discount = number_between("discount", discount, 0, 1)
    call_options = CallOptions(deterministic, batched, reset)
    source = _Source(env, policy, call_options, start, limit, _checked_scale(reward_scale))
    with source.opened() as opened:
        return _compute_truth(source, opened, discount, everywhere=True)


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
        batched: As for `evaluate`. It says how both the policy and the critic are called.
        reset: As for `evaluate`.
        gradient: Work out `gradient_cosine`, which takes most of the time for a large network.
        bounded: For a discount of 1, give the linear solves a few seconds' work at most.

    Returns:
        The metrics, which can also be plotted.

    Raises:
        ValueError: There is no critic, or its discount or the scale of its rewards is not known.
        NotExactError: As for `evaluate`.
        PrecisionError: With a discount of 1, the policy has a loop that it leaves too rarely.
    """
    from rodeo_env.markov import Effort

    model = agent_of(model)
    wrapped = WrappedEnv(env)
    model_critic = _critic_of_model(model, is_needed=critic is None)

    if discount is not None:
        discount = number_between("discount", discount, 0, 1)
    elif model_critic:
        discount = model_critic.discount
    else:
        raise InputError("pass `discount=`, the one that the critic was trained for")

    scale = _checked_scale(reward_scale)
    if scale is None:
        if model_critic and critic is None:
            scale = model_critic.reward_scale or reward_scale_of_model(model, wrapped)
        else:
            scale = reward_scale_of_plain_critic(wrapped)

    if model_critic and deterministic is None:
        deterministic = model_critic.is_greedy

    source = _Source(env, model, CallOptions(deterministic, batched, reset), start)
    with source.opened() as opened:
        actor, probe, _ = opened
        effort = Effort.bounded() if bounded else None
        truth = _compute_truth(source, opened, discount, everywhere=False, effort=effort)
        states = truth.chain.states()
        if critic is not None:
            estimates = _read_plain_critic(critic, actor, probe, states, batched)
        else:
            assert model_critic
            estimates = _read_model_critic(model_critic, actor, probe, states)
        gradient_function = gradient_of(actor, probe, model_critic, truth) if gradient else None
        return diagnosis_of(truth, estimates / scale, gradient_function, wrapped.limit or SHORTEST_LIMIT)


def as_table(env: EnvLike, policy: PolicyLike, calling: CallOptions) -> np.ndarray:
    """Return a policy as an array by state number, of the game's own actions or their probabilities.

    The policy is not asked about finished states, which are given action 0.
    """
    with _Source(env, policy, calling, start={}).opened() as (actor, probe, _):
        game = probe.game
        states = unfinished_states(game)
        answers = probe.bare_answers(states, ask(actor, probe, states))
    table = np.zeros(game.n_states, np.int8)
    if answers.ndim != 1:
        table = as_probabilities(table, game.n_actions)
    table[states] = answers
    return table


def _compute_truth(
    source: _Source, opened: _Opened, discount: float, everywhere: bool, effort: "Effort | None" = None
) -> GroundTruth:
    """Ask the policy about the states that it can reach, or about all with `everywhere`, and evaluate it.

    The result's actions are the env's own if those are `Discrete`, and otherwise the game's.
    """
    actor, probe, opening = opened
    game = probe.game
    is_discrete = probe.reader.count > 0
    n_actions = _count_actions(probe)
    policy = np.full((game.n_states, n_actions), 1 / n_actions)

    def store_answers(states: np.ndarray, answers: Answers) -> None:
        if not is_discrete:
            answers = probe.bare_answers(states, answers)
        elif isinstance(answers, list):
            raise InputError(f"the policy's actions must be of the env's `action_space`, which is {probe.reader.space}")
        policy[states] = as_probabilities(answers, n_actions)

    chain = checked_chain(actor, probe, opening, everywhere=everywhere, on_answers=store_answers)
    bare_actions = None
    if is_discrete and actor.env.changes_actions:
        bare_actions = np.zeros(policy.shape, np.int64)
        states = chain.states()
        for action in range(n_actions):
            bare_actions[states, action] = probe.bare_answers(states, np.full(len(states), action))
    return GroundTruth(chain, discount, policy, bare_actions, source, effort)


def _count_actions(probe: Probe) -> int:
    """Return the number of the env's own actions if those are `Discrete`, and otherwise that of the game's."""
    return probe.reader.count or probe.game.n_actions


def _critic_of_model(model: Any, is_needed: bool) -> Critic | None:
    """Return the critic that a model has built in. If it has none, raise if `is_needed`, and else return None."""
    try:
        if sb3_models.is_model(model):
            return sb3_models.critic_of(model)
        if isinstance(model, HasCritic):
            return model.critic()
        raise CriticError(f"{type(model).__name__} has no critic that `diagnose` can read", "pass one as `critic=`")
    except InputError:
        if is_needed:
            raise
        return None


def _read_model_critic(critic: Critic, actor: Actor, probe: Probe, states: np.ndarray) -> np.ndarray:
    """Return the estimates of a model's own critic, with a row for each state."""
    reader = ValueReader(_count_actions(probe))
    estimates = []
    for batch in in_batches(states, model_batch_size(actor)):
        observations, _ = policy_inputs(actor, probe, batch)
        estimates.append(reader.many(critic.estimates(observations), len(batch)))
    return reader.joined(estimates)


def _read_plain_critic(
    critic: CriticLike, actor: Actor, probe: Probe, states: np.ndarray, batched: bool | None
) -> np.ndarray:
    """Return the estimates of a table or a function, with a row for each state.

    A function is shown the same observations as the policy.
    """
    game = probe.game
    reader = ValueReader(_count_actions(probe))
    if not callable(critic):
        table = as_numbers(critic)
        allowed_lengths = [(game.n_states,), (game.n_states + game.lethal,)]  # the crush state may have a row
        if table is None or table.shape[:1] not in allowed_lengths:
            raise InputError(f"a critic's table needs a row for each of {game.n_states:,} states, not {critic!r:.60}")
        return reader.many(table[states], len(states))

    observer_for = actor.policy.observer_for
    critic_actor = replace(actor, agent=critic, query_mode=QueryMode.PLAIN)
    if not observer_for:
        critic_actor = replace(critic_actor, policy=ByObservation(critic, reader, actor.env.note_read))
        return _ask_critic(critic_actor, probe, states, batched)
    # The agent has an observer of its own, so the critic is asked on an env that shows what the agent reads.
    agent_env = RodeoEnv(game.corral, observation=observer_for(game).kind, **game.options)
    with borrowed(WrappedEnv(agent_env), None) as lent, probing(lent) as agent_probe:
        critic_actor = replace(critic_actor, env=lent, policy=ByObservation(critic, reader))
        return _ask_critic(critic_actor, agent_probe, states, batched)


def _ask_critic(critic: Actor, probe: Probe, states: np.ndarray, stated_batched: bool | None) -> np.ndarray:
    """Call a critic function on these states, first finding out whether it takes batches if that was not stated."""

    def try_one_state(batched: bool) -> object:
        return ask(replace(critic, batched=batched), probe, states[:1])

    forms = [False, True] if stated_batched is None else [stated_batched]
    try:
        batched = first_accepted(forms, try_one_state)
    except Exception as error:
        if takes_tensors(critic.agent, error):
            raise InputError(
                f"the critic takes tensors, and is given numpy arrays; pass `lambda obs: critic({AS_TENSOR})`"
            ) from error
        raise
    critic = replace(critic, batched=batched, is_rowwise=bool(stated_batched))
    mode = fastest_query_mode(critic, probe, states)
    return np.asarray(ask(replace(critic, query_mode=mode), probe, states))


def _checked_scale(reward_scale: float | None) -> float | None:
    return None if reward_scale is None else number_between("reward_scale", reward_scale, 1e-12, 1e12)
