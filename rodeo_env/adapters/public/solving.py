"""The solver's functions for an env, which is refused if its wrappers make it another game."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from rodeo_env import solver
from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.calling.policies import ByState
from rodeo_env.adapters.checking.env_checks import USUAL_STEPS, play_checked, require_no_draws
from rodeo_env.adapters.protocol import EnvLike
from rodeo_env.adapters.reading.answers import Answers, AsGiven
from rodeo_env.adapters.reading.borrowed_env import borrowed
from rodeo_env.adapters.reading.probe import CHANGES_GAME, Probe, probing
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.core import Corral, Game, game_of
from rodeo_env.utils import NotExactError

MOST_SURVEYED = 30_000  # states that are tried with one action
SURVEYED_IN_FULL = 200  # states that are tried with every action
Solving = TypeVar("Solving", bound=Callable[..., Any])


def _taking_envs(function: Solving) -> Solving:
    """Wrap a function of the solver's so that it refuses an env, as its first argument, that changes the game."""

    # The closure is part of these functions' fingerprint in stored studies, so it must hold `function` alone.
    @wraps(function)
    def on_env(game: EnvLike | None = None, *arguments: Any, **keywords: Any) -> Any:
        if game is not None and not isinstance(game, Game | Corral):
            _require_game_unchanged(game)
        return function(game, *arguments, **keywords)

    return cast(Solving, on_env)


solve = _taking_envs(solver.solve)
transition_matrices = _taking_envs(solver.transition_matrices)


def _require_game_unchanged(env: EnvLike) -> None:
    """Play the env at random, and raise `NotExactError` if its wrappers change the rules of its game.

    The env is restored afterwards. It is not played if no layer could change the actions or the rules.
    """
    game = game_of(env)
    wrapped = WrappedEnv(env)
    if not wrapped.active(observations=False):
        return
    try:
        with borrowed(wrapped, None) as lent, probing(lent, allows_cuts=True) as probe:

            def random_answers(_game: Game, states: np.ndarray, _rounds_left: int | None) -> Answers:
                return [AsGiven(action) for action in probe.random_actions(len(states))]

            random_policy = ByState(random_answers)
            actor = Actor(lent, random_policy.answers, random_policy, probe.rng)
            play_checked(actor, probe, np.array([game.start]), fewest_steps=USUAL_STEPS, checks_observations=False)
            for start in probe.anywhere(3)[:, None]:
                play_checked(actor, probe, start, checks_observations=False)
            require_no_draws(probe, probe.anywhere(USUAL_STEPS), probe.random_actions(USUAL_STEPS))
            _require_every_move(probe)
    except NotExactError as error:
        advice = "`env.unwrapped.game` is the game without it, and `simulate` scores an agent on the env as it is"
        raise NotExactError(error.cause, advice) from None


def _require_every_move(probe: Probe) -> None:
    """Refuse an env in which the robot cannot make some move that the game allows.

    There is no policy to follow, so states all over the corral are tried. Unless the actions are `Discrete`, the
    only check is that each step plays one round of the game.
    """
    game = probe.game
    n_actions = probe.reader.count
    states = probe.anywhere(MOST_SURVEYED)
    probe.step(states, probe.random_actions(len(states)))
    if not n_actions:  # the actions are not `Discrete`, so they cannot be listed
        return
    states = states[:SURVEYED_IN_FULL]
    every_action = np.tile(np.arange(n_actions), len(states))
    game_actions = probe.bare_answers(states.repeat(n_actions), every_action).reshape(-1, n_actions)
    robot_steps = game.robot_steps(*game.split(states))
    for destinations, offered_actions in zip(robot_steps, game_actions, strict=True):
        if set(destinations[offered_actions]) != set(destinations):
            probe.refuse(f"{CHANGES_GAME}: it offers only some of the robot's moves")
