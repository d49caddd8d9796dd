import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rodeo_env import Action, Game, duel
from rodeo_env.core.transitions import unfinished_states
from rodeo_env.duel.position import DuelPosition
from rodeo_env.envs import KINDS

from helpers import games

RANK = {"bull": -1, "draw": 0, "robot": 1}  # as the robot sees it
DRAW = ("draw", math.inf)


@pytest.mark.parametrize(
    ("can_wait", "free_bull", "counts"),
    [
        (False, True, (0, 10, 25911)),
        (False, False, (24, 10, 25887)),
        (True, True, (0, 6, 25915)),
        (True, False, (24, 6, 25891)),
    ],
)
def test_the_classic_has_its_known_verdicts(can_wait, free_bull, counts):
    solution = duel.solve(Game(can_wait=can_wait), free_bull=free_bull)
    assert solution.counts == dict(zip(("robot", "bull", "draw"), counts, strict=True))
    assert solution.winner((0, 0), (12, 12)) == "draw"
    assert solution.rounds((0, 0), (12, 12)) == math.inf


@pytest.fixture(scope="module")
def free_solution():
    return duel.solve()


@pytest.fixture(scope="module")
def bound_solution():
    return duel.solve(free_bull=False)


@pytest.mark.parametrize(("bull", "robot", "rounds"), [((1, 1), (0, 0), 1), ((3, 6), (6, 6), 3)])
def test_a_free_bull_crushes_a_cornered_robot(free_solution, bull, robot, rounds):
    assert free_solution.winner(bull, robot) == "bull"
    assert free_solution.rounds(bull, robot) == rounds


def test_a_bound_bull_can_be_lured_into_the_pen(bound_solution):
    assert bound_solution.winner((5, 6), (6, 3)) == "robot"
    assert bound_solution.rounds((5, 6), (6, 3)) == 1


def test_a_free_bull_walks_away_from_the_lure(free_solution):
    assert free_solution.winner((5, 6), (6, 3)) == "draw"
    assert free_solution.bull_action((5, 6), (6, 4)) == Action.N


def moves_of(position):
    return [move for move in range(9) if position.moves >> move & 1]


def ends_by_robot_move(position):
    """Return, for each of the robot's moves, the positions to which the bull's replies lead."""
    ends = []
    for move in moves_of(position):
        middle = position.after(move)
        ends.append([middle.after(reply) for reply in moves_of(middle)])
    return ends


def plain_minimax(game, free_bull):
    """Return the winner and the rounds to the win, by pair of cell numbers, for each position that is no draw."""
    choices = {}
    for state in unfinished_states(game):
        cells = game.locate(*game.decode(state))
        choices[cells] = ends_by_robot_move(DuelPosition(game, free_bull, *cells))
    decided = {}

    def winner_at(end):
        known_winner, _ = decided.get((end.bull, end.robot), DRAW)
        return end.winner or known_winner

    for rounds in itertools.count(1):
        newly_decided = {}
        for cells in choices.keys() - decided.keys():
            after_best_reply = [min(map(winner_at, ends), key=RANK.get) for ends in choices[cells]]
            winner = max(after_best_reply, key=RANK.get)
            if winner != "draw":
                newly_decided[cells] = (winner, rounds)
        if not newly_decided:
            break
        decided.update(newly_decided)
    return decided


@given(games, st.booleans())
def test_the_verdicts_are_those_of_plain_minimax(game, free_bull):
    solution = duel.solve(game, free_bull)
    decided = plain_minimax(solution.game, free_bull)
    for state in unfinished_states(game):
        cells = game.decode(state)
        winner, rounds = decided.get(game.locate(*cells), DRAW)
        assert solution.winner(*cells) == winner
        assert solution.rounds(*cells) == rounds


@given(games, st.booleans(), st.sampled_from([("robot",), ("bull",), ("robot", "bull")]))
def test_a_perfect_side_never_does_worse_than_its_verdict(game, free_bull, perfect):
    solution = duel.solve(game, free_bull)
    best_action = {"robot": solution.robot_action, "bull": solution.bull_action}
    rng = np.random.default_rng(0)
    for state in unfinished_states(game)[::5]:
        cells = game.decode(state)
        position = DuelPosition(solution.game, free_bull, *game.locate(*cells))
        while not position.winner and position.rounds < 30:
            side = duel.SIDES[position.turn]
            if side in perfect:
                action = best_action[side](game.cell(position.bull), game.cell(position.robot))
            else:
                action = rng.choice(moves_of(position))
            position = position.after(action)

        verdict = solution.winner(*cells)
        result = position.winner or "draw"
        if "robot" in perfect:
            assert RANK[result] >= RANK[verdict]
        if "bull" in perfect:
            assert RANK[result] <= RANK[verdict]
        if verdict in perfect:
            assert position.rounds <= solution.rounds(*cells)
        if len(perfect) == 2 and verdict != "draw":
            assert position.rounds == solution.rounds(*cells)


@pytest.fixture
def pettingzoo_tests():
    return pytest.importorskip("pettingzoo.test", reason="needs the duel extra")


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice on agents' names and dict observations
@pytest.mark.parametrize("rules", [{}, {"corral": "small", "can_wait": True, "free_bull": False}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_the_env_passes_pettingzoos_checks(kind, rules, pettingzoo_tests, capsys):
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
def test_perfect_play_in_the_env_ends_as_solved(start, rewards, turns, bound_solution, pettingzoo_tests):
    env = duel.env(free_bull=False, max_cycles=10, render_mode="ansi")
    env.reset(options=start)
    paid = {}
    played = 0
    for side in env.agent_iter():
        observation, paid[side], terminated, truncated, _ = env.last()
        if terminated or truncated:
            env.step(None)
            continue
        action = getattr(bound_solution, f"{side}_action")(*env.unwrapped.position)
        assert observation["action_mask"][action]
        with pytest.raises(ValueError, match="action"):
            env.step(-1)
        env.step(action)
        played += 1
    assert (paid["robot"], paid["bull"]) == rewards
    assert played == turns
    assert ("*" in env.render()) == (rewards == (-1, 1))
