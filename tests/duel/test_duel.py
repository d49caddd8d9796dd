import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rodeo_env import Action, Game, duel
from rodeo_env.core.transitions import unfinished_states
from rodeo_env.duel.position import DuelPosition
from rodeo_env.duel.solver import ROBOTS_TURN
from rodeo_env.envs import KINDS

from helpers import games

RANK = {"bull": -1, "draw": 0, "robot": 1}


@pytest.mark.parametrize(
    ("can_wait", "free_bull", "counts"),
    [
        (False, True, (0, 10, 25911)),
        (False, False, (24, 10, 25887)),
        (True, True, (0, 6, 25915)),
        (True, False, (24, 6, 25891)),
    ],
)
def test_known_verdicts(can_wait, free_bull, counts):
    solution = duel.solve(Game(can_wait=can_wait), free_bull=free_bull)
    assert solution.counts == dict(zip(("robot", "bull", "draw"), counts, strict=True))
    assert (solution.winner((0, 0), (12, 12)), solution.rounds((0, 0), (12, 12))) == ("draw", math.inf)


def test_positions_by_hand():
    free, bound = duel.solve(), duel.solve(free_bull=False)
    assert (free.winner((1, 1), (0, 0)), free.rounds((1, 1), (0, 0))) == ("bull", 1)
    assert (free.winner((3, 6), (6, 6)), free.rounds((3, 6), (6, 6))) == ("bull", 3)
    assert (bound.winner((5, 6), (6, 3)), bound.rounds((5, 6), (6, 3))) == ("robot", 1)
    assert (free.winner((5, 6), (6, 3)), free.bull_action((5, 6), (6, 4))) == ("draw", Action.N)


def moves_of(position):
    return [move for move in range(9) if position.moves >> move & 1]


@given(games, st.booleans())
def test_against_plain_minimax(game, free_bull):
    solution = duel.solve(game, free_bull)
    starts = {
        state: DuelPosition(solution.game, free_bull, *game.locate(*game.decode(state)))
        for state in unfinished_states(game)
    }
    number = {position[2:4]: state for state, position in starts.items()}
    lines = {
        state: [
            [middle.after(reply) for reply in moves_of(middle)] for middle in map(position.after, moves_of(position))
        ]
        for state, position in starts.items()
    }
    decided, rounds = {}, 0
    while True:
        rounds += 1

        def winner(end, decided=decided):
            return end.winner or decided.get(number[end[2:4]], ("draw",))[0]

        best = {
            state: max((min(map(winner, ends), key=RANK.get) for ends in line), key=RANK.get)
            for state, line in lines.items()
        }
        if not (
            fresh := {state: (side, rounds) for state, side in best.items() if side != "draw" and state not in decided}
        ):
            break
        decided |= fresh
    for state in starts:
        cells = game.decode(state)
        assert (solution.winner(*cells), solution.rounds(*cells)) == decided.get(state, ("draw", math.inf))


@given(games, st.booleans(), st.sampled_from([("robot",), ("bull",), ("robot", "bull")]))
def test_a_perfect_side_never_does_worse_than_its_verdict(game, free_bull, perfect):
    solution, rng = duel.solve(game, free_bull), np.random.default_rng(0)
    for state in unfinished_states(game)[::5]:
        cells = game.decode(state)
        now = DuelPosition(solution.game, free_bull, *game.locate(*cells))
        while not now.winner and now.rounds < 30:
            side, strategy = (
                ("robot", solution.robot_action) if now.turn == ROBOTS_TURN else ("bull", solution.bull_action)
            )
            now = now.after(
                strategy(game.cell(now.bull), game.cell(now.robot)) if side in perfect else rng.choice(moves_of(now))
            )
        verdict, result = solution.winner(*cells), now.winner or "draw"
        assert "robot" not in perfect or RANK[result] >= RANK[verdict]
        assert "bull" not in perfect or RANK[result] <= RANK[verdict]
        assert verdict not in perfect or now.rounds <= solution.rounds(*cells)
        assert len(perfect) < 2 or verdict == "draw" or now.rounds == solution.rounds(*cells)


@pytest.fixture
def pettingzoo_tests():
    return pytest.importorskip("pettingzoo.test", reason="needs the duel extra")


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice on agents' names and dict observations
@pytest.mark.parametrize("rules", [{}, {"corral": "small", "can_wait": True, "free_bull": False}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_pettingzoos_checks(kind, rules, pettingzoo_tests, capsys):
    keywords = rules | {"observation": kind}
    pettingzoo_tests.api_test(duel.env(**keywords), 300)
    pettingzoo_tests.seed_test(lambda: duel.env(**keywords), 100)
    assert "Passed API test" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("start", "rewards", "turns"),
    [
        ({}, (0, 0), 20),
        ({"bull": (3, 6), "robot": (6, 6)}, (-1, 1), 6),
        ({"bull": (5, 6), "robot": (6, 3)}, (1, -1), 2),
    ],
)
def test_perfect_play_in_the_env(start, rewards, turns, pettingzoo_tests):
    env, solution = duel.env(free_bull=False, max_cycles=10, render_mode="ansi"), duel.solve(free_bull=False)
    env.reset(options=start)
    paid, played = {}, 0
    for side in env.agent_iter():
        observation, paid[side], terminated, truncated, _ = env.last()
        if terminated or truncated:
            env.step(None)
            continue
        action = getattr(solution, f"{side}_action")(*env.unwrapped.position)
        assert observation["action_mask"][action]
        with pytest.raises(ValueError, match="action"):
            env.step(-1)
        env.step(action)
        played += 1
    assert ((paid["robot"], paid["bull"]), played) == (rewards, turns)
    assert ("*" in env.render()) == (rewards == (-1, 1))
