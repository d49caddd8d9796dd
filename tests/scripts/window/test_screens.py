"""The windows' logic, driven by made-up events and painted off screen."""

import math

import pytest

from rodeo_agents.choice import Chosen
from rodeo_env import Action, Game, RodeoEnv, solve
from rodeo_scripts.window.duelling import Duelling
from rodeo_scripts.window.match import Match
from rodeo_scripts.window.players import Players
from rodeo_scripts.window.playing import Playing
from rodeo_scripts.window.watching import Watching

from helpers import CORRIDOR, wait_for

pygame = pytest.importorskip("pygame")
LETTERS = "wedcxzaqs"


def press(screen, keys, size=(556, 720)):
    """Returns the picture once the keys' moves have played out."""
    surface = pygame.Surface(size)
    for key in keys:
        name = "SPACE" if key == " " else "PERIOD" if key == "." else key.upper()
        screen.handle(pygame.Event(pygame.KEYDOWN, key=ord(key), scancode=getattr(pygame, f"KSCAN_{name}")))
    for _ in range(4):
        screen.paint(surface)
        screen.advance(0.1)
    screen.paint(surface)
    return pygame.image.tobytes(surface, "RGB")


def solved(screen):
    wait_for(lambda: screen.solving.result)
    return screen


def test_a_match_has_the_envs_luck_and_its_score_adds_up():
    game, env = Game("small"), RodeoEnv("small")
    solution, match = solve(game), Match(game, 5)
    env.reset(seed=5)
    while not match.ending:
        action = Action.N if match.rounds < 4 else solution.action(*match.cells())
        match.play(Action.W), match.undo(), match.play(action), env.step(action)
        score = match.score(solution)
        assert match.cells() == env.position
        assert score.rounds + score.still_to_go == pytest.approx(score.t_star + score.mistakes + score.luck)
    assert score.mistakes > 0


def test_the_coach():
    screen = solved(Playing(Game(), 0))
    press(screen, "ds")
    assert (screen.match.rounds, "no round" in screen.coach()) == (0, True)
    press(screen, "h")
    assert screen.coach() == "Hint: north-west."
    press(screen, "a")
    assert screen.coach() == "That move cost 0.16 rounds. Best was north-west."
    press(screen, "uq")
    assert (screen.match.rounds, screen.coach()) == (1, "A best move: it cost nothing.")


def test_the_end_screen_adds_up():
    screen = solved(Playing(Game("small"), 1))
    press(screen, "ww")
    while not screen.match.ending:
        press(screen, LETTERS[screen.solving.result.action(*screen.match.cells())])
    *parts, total = (float(figure.replace("−", "-").strip("= ")) for _, figure in screen.score_lines())
    assert sum(parts) == pytest.approx(total) == screen.match.rounds


def test_a_hopeless_position_is_said_at_once():
    screen = solved(Playing(Game(["..B..", ".#C#.", ".#X#.", ".###."]), 0))
    press(screen, "x")
    assert screen.coach().startswith("Hopeless: the bull can never be penned")
    assert screen.match.value(screen.solving.result) == math.inf
    press(screen, "qu")
    assert screen.status() == "round 1, hopeless"


def watching(game, *kinds):
    screen = solved(Watching(game, Players(game, [Chosen(kind, kind) for kind in kinds], 0), 0, 3.0, None))
    press(screen, " n")
    return screen


def test_two_agents_meet_the_same_luck():
    screen = watching(Game(), "value-iteration", "value-iteration")
    press(screen, "." * 12)
    assert screen.matches[0].positions == screen.matches[1].positions
    assert screen.status() == "episode 2, round 12, paused"


def test_each_overlay_changes_the_picture_and_goes_away():
    screen = watching(Game("small"), "value-iteration")
    board = slice(0, 556 * 3 * 600)
    bare = press(screen, "")[board]
    for key in "hab":
        assert press(screen, key)[board] != bare
        assert press(screen, key)[board] == bare


@pytest.mark.parametrize("size", [(320, 320), (1500, 400), (330, 1000), (40, 30)])
@pytest.mark.parametrize("game", [Game(CORRIDOR, lethal=True), Game("classic-37")], ids=repr)
def test_any_size_can_be_painted(game, size):
    assert len(set(press(watching(game, "heuristic", "random"), "hab..", size))) > 1


def test_the_perfect_bull_punishes_a_slip_and_undo_takes_it_back():
    screen = solved(Duelling(Game(["B.C..", "....X"]), "robot", True))
    press(screen, "a")
    assert screen.status() == "duel, round 1, the bull won"
    press(screen, "u")
    assert screen.status() == "duel, round 0, robot to move"


def test_the_perfect_robot_is_never_caught():
    screen = solved(Duelling(Game("small"), "bull", True))
    for _ in range(25):
        press(screen, "")
        now = screen.history[-1]
        press(
            screen, LETTERS[screen.solving.result.bull_action(screen.game.cell(now.bull), screen.game.cell(now.robot))]
        )
    assert (screen.history[-1].rounds, screen.history[-1].winner) == (25, None)
