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
from rodeo_env.adapters.reading.answers import AsGiven
from rodeo_env.adapters.reading.borrowed_env import borrowed
from rodeo_env.adapters.reading.probe import CHANGES_GAME, Probe, probing
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.core import Corral, Game, game_of
from rodeo_env.utils import NotExactError

MOST_SURVEYED, SURVEYED_IN_FULL = 30_000, 200  # states that are tried with one action, and with every action
Solving = TypeVar("Solving", bound=Callable[..., Any])


def _taking_envs(function: Solving) -> Solving:
    @wraps(function)
    def on_env(game: EnvLike | None = None, *arguments: Any, **keywords: Any) -> Any:
        if game is not None and not isinstance(game, Game | Corral):
            _require_game_unchanged(game)
        return function(game, *arguments, **keywords)

    return cast(Solving, on_env)


solve, transition_matrices = _taking_envs(solver.solve), _taking_envs(solver.transition_matrices)


def _require_game_unchanged(env: EnvLike) -> None:
    game, wrapped = game_of(env), WrappedEnv(env)
    if not wrapped.active(observations=False):
        return
    try:
        with borrowed(wrapped, None) as lent, probing(lent, allows_cuts=True) as probe:
            at_random = ByState(lambda _, states, __: list(map(AsGiven, probe.random_actions(len(states)))))
            actor = Actor(lent, at_random.answers, at_random, probe.rng)
            play_checked(actor, probe, np.array([game.start]), fewest_steps=USUAL_STEPS, checks_sights=False)
            for start in probe.anywhere(3)[:, None]:
                play_checked(actor, probe, start, checks_sights=False)
            require_no_draws(probe, probe.anywhere(USUAL_STEPS), probe.random_actions(USUAL_STEPS))
            _require_every_move(probe)
    except NotExactError as error:
        advice = "`env.unwrapped.game` is the game without it, and `simulate` scores an agent on the env as it is"
        raise NotExactError(error.cause, advice) from None


def _require_every_move(probe: Probe) -> None:
    """With no policy to follow, try states all over the corral, and require that each open move can be made."""
    game, count, states = probe.game, probe.reader.count, probe.anywhere(MOST_SURVEYED)
    probe.step(states, probe.random_actions(len(states)))
    if count:
        states = states[:SURVEYED_IN_FULL]
        made = probe.bare_answers(states.repeat(count), np.tile(np.arange(count), len(states)))
        for steps, bare in zip(game.robot_steps(*game.split(states)), made.reshape(-1, count), strict=True):
            if set(steps[bare]) != set(steps):
                probe.refuse(f"{CHANGES_GAME}: it offers only some of the robot's moves")
