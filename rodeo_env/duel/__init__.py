"""The duel: the bull is a player, and wants to crush the robot."""

from typing import Any

from rodeo_env.duel.position import DuelPosition
from rodeo_env.duel.solver import ROBOTS_TURN, SIDES, DuelSolution, duel_game, solve
from rodeo_env.utils import MissingExtraError

__all__ = ["ROBOTS_TURN", "SIDES", "DuelPosition", "DuelSolution", "duel_game", "env", "solve"]


def env(*arguments: Any, **keywords: Any) -> Any:
    """Make the duel as a PettingZoo AEC environment.

    Args:
        *arguments: The corral, as for `rodeo_env.duel.aec.DuelEnv`.
        **keywords: The keywords of `DuelEnv`, such as `free_bull`, `max_cycles` and `observation`.

    Returns:
        A `DuelEnv`, inside PettingZoo's check on the order of calls.

    Raises:
        InputError: A keyword is unknown or out of range, or PettingZoo is not installed.
    """
    try:
        from pettingzoo.utils import OrderEnforcingWrapper
    except ModuleNotFoundError:
        raise MissingExtraError('the duel env needs PettingZoo: pip install ".[duel]"') from None
    from rodeo_env.duel.aec import DuelEnv

    return OrderEnforcingWrapper(DuelEnv(*arguments, **keywords))
