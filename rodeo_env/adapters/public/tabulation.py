"""The conversion of a policy of the position alone into a table of the game's own actions, and that table's score."""

from rodeo_env.adapters.calling.actor_setup import conditions_of
from rodeo_env.adapters.checking.chains import checked_chain, exact_actor
from rodeo_env.adapters.protocol import CallOptions, EnvLike, PolicyLike
from rodeo_env.adapters.public.scoring import evaluate
from rodeo_env.adapters.reading.probe import probing
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.adapters.saved_policy import SavedPolicy
from rodeo_env.core import Game
from rodeo_env.evaluation import Conditions, Report, usual_limit
from rodeo_env.utils import InputError, NotExactError


def tabulate(env: EnvLike, policy: PolicyLike, calling: CallOptions) -> tuple[SavedPolicy, Conditions]:
    """Return the policy's moves from the corral's own start, checked against play, and their `Conditions`.

    A set of levels is refused, and so is a policy that depends on the rounds left or cannot be scored exactly.
    """
    setup = WrappedEnv(env).setup
    if setup.level_set:
        raise InputError("a policy file is for one game, not a set of levels; pass an env of one corral")
    game = setup.observer.game
    with exact_actor(env, policy, game.start, usual_limit(game), calling) as (actor, opening):
        if actor.policy.is_timed:
            raise NotExactError("the policy depends on the rounds left")
        with probing(actor.env) as probe:
            chain = checked_chain(actor, probe, opening)
        return SavedPolicy.of_chain(chain), conditions_of(actor, chain.is_stochastic)


def score_from_start(game: Game, policy: SavedPolicy) -> Report:
    """Score a saved policy as the commands do: from the corral's own start, and under their time limit."""
    return evaluate(game, policy, limit=usual_limit(game))
