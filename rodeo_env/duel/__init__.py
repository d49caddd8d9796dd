"""The duel: the bull is a player, and wants to crush the robot."""

from typing import Any

from rodeo_env.duel.position import DuelPosition
from rodeo_env.duel.solver import ROBOTS_TURN, SIDES, DuelSolution, duel_game, solve
from rodeo_env.utils import MissingExtraError

__all__ = ["ROBOTS_TURN", "SIDES", "DuelPosition", "DuelSolution", "duel_game", "env", "solve"]


def env(*arguments: Any, **keywords: Any) -> Any:
    """The duel as a PettingZoo AEC environment. It takes the arguments of `rodeo_env.duel.aec.DuelEnv`."""
    try:
        from pettingzoo.utils import OrderEnforcingWrapper
    except ModuleNotFoundError:
        raise MissingExtraError('the duel env needs PettingZoo: pip install ".[duel]"') from None
    from rodeo_env.duel.aec import DuelEnv

    return OrderEnforcingWrapper(DuelEnv(*arguments, **keywords))
