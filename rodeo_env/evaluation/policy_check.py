"""Hold a policy to its chain: play it as a user would, and require the answers from which the chain was built."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from rodeo_env.evaluation.caller import BATCH_ADVICE, WAY_OUT
from rodeo_env.evaluation.chain import Chain
from rodeo_env.evaluation.policy_table import PolicyTable, sample_round
from rodeo_env.utils import NotExactError

# A draw with a chance of 1% that changes the action only half the time escapes so many calls once in 1,100.
CALLS = 1400
LONGEST_EPISODE, EPISODES_AT_ONCE = 250, 32
REPEATS = 4
SAME = 1e-4  # probabilities that are closer than this differ only by rounding
# A float32 network sums in another order for another batch, which can flip its choice between two near ties.
ROUNDED_SHARE, FEWEST_STATES_FOR_ROUNDING = 0.002, 50

Ask = Callable[[np.ndarray, np.ndarray], np.ndarray]  # states and the rounds done before each → the game's actions


def sampling_error(how: str) -> NotExactError:
    return NotExactError(f"{how}; a random policy must return its action probabilities, not samples, or else {WAY_OUT}")


def require_same_in_play(chain: Chain, in_turn: Ask, together: Ask, takes_batches: bool, calls: int = CALLS) -> None:
    """`in_turn` makes a call for each state, in order. `together` asks about them all at once."""
    rng = np.random.default_rng(0)
    states, done = _episodes(chain, calls, rng)
    again = np.repeat(rng.choice(len(states), REPEATS), 2 * REPEATS)  # as when the players are stuck
    states, done = np.append(states, states[again]), np.append(done, done[again])
    played = in_turn(states, done)

    keys = states + (0 if chain.by_round is None else done * chain.game.n_states)
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    if _differ(played, played[first[inverse]]).any():
        _refuse_change()
    first = rng.permutation(first)
    states, done, played = states[first], done[first], played[first]
    odd = _differ(_moves(chain, states, done), PolicyTable.moves_of(chain.game, states, played)) | _differ(
        played, together(states, done)
    )
    if not odd.any():
        return
    some = np.flatnonzero(odd)[:REPEATS].repeat(REPEATS)
    if not takes_batches or _differ(in_turn(states[some], done[some]), played[some]).any():
        _refuse_change()
    if not _is_rounding(chain, int(odd.sum()), len(odd)):
        raise NotExactError(
            "the policy's answer for an observation depends on the rest of the batch, or on its memory of earlier "
            f"calls, or it samples with a fixed key; {BATCH_ADVICE}. If it is meant for one observation, make it "
            f"reject a batch, as `assert observation.ndim == 1` does. Otherwise {WAY_OUT}"
        )


def require_same_live(chain: Chain, states: np.ndarray, done: np.ndarray, answers: np.ndarray) -> None:
    """The game's actions, or their probabilities, that the policy gave in episodes on the env itself."""
    odd = _differ(_moves(chain, states, done), PolicyTable.moves_of(chain.game, states, answers))
    if odd.any() and not _is_rounding(chain, len(np.unique(states[odd])), len(np.unique(states))):
        _refuse_change()


def _is_rounding(chain: Chain, odd: int, asked: int) -> bool:
    return odd <= max(1, ROUNDED_SHARE * asked) and len(chain.states()) >= FEWEST_STATES_FOR_ROUNDING


def _refuse_change() -> NoReturn:
    raise sampling_error("the policy gave two answers for the same observation, so it has memory or it samples")


def _episodes(chain: Chain, calls: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The states of episodes of the chain, one after another, and the rounds done before each."""
    paths: list[np.ndarray] = []
    while sum(int((path >= 0).sum()) for path in paths) < calls:
        path = np.full((EPISODES_AT_ONCE, LONGEST_EPISODE), -1)
        episodes, states = np.arange(EPISODES_AT_ONCE), rng.choice(chain.starts, EPISODES_AT_ONCE)
        draws = rng.random((LONGEST_EPISODE, EPISODES_AT_ONCE, 2))
        for done, table in zip(
            range(min(chain.limit or LONGEST_EPISODE, LONGEST_EPISODE)), chain.tables(), strict=False
        ):
            path[episodes, done] = states
            states = sample_round(chain.game.rules, table, states, draws[done])
            episodes, states = episodes[states >= 0], states[states >= 0]
            if not len(states):
                break
        paths.append(path)
    path = np.concatenate(paths)
    return path[path >= 0][:calls], np.nonzero(path >= 0)[1][:calls]


def _moves(chain: Chain, states: np.ndarray, done: np.ndarray) -> np.ndarray:
    if chain.by_round is None:
        return chain.table.rows(chain.game, states)
    rows = np.zeros((len(states), 9))
    for rounds, table in zip(range(done.max() + 1), chain.tables(), strict=False):
        rows[done == rounds] = table.rows(chain.game, states[done == rounds])
    return rows


def _differ(left: Any, right: Any) -> np.ndarray:
    if left.ndim != right.ndim:
        left, right = (
            np.eye(max(left.shape[1:] + right.shape[1:]))[each] if each.ndim == 1 else each for each in (left, right)
        )
    return np.abs(left - right).reshape(len(left), -1).max(axis=1) > SAME
