"""The windows' logic, driven by made-up events and painted off screen."""

import math
from contextlib import ExitStack

import numpy as np
import pytest

from rodeo_agents.scoring.choice import Chosen
from rodeo_env import Action, Game, RodeoEnv, load_policy, save_policy, solve
from rodeo_env.rendering.drawing import overlays, palette, panel
from rodeo_scripts.window.commentary import comment
from rodeo_scripts.window.duelling import Duelling
from rodeo_scripts.window.match import Match
from rodeo_scripts.window.players import Players
from rodeo_scripts.window.playing import Playing, briefing
from rodeo_scripts.window.watching import Watching

from helpers import CORRIDOR, wait_for

pygame = pytest.importorskip("pygame")
LETTERS = "wedcxzaqs"  # in the order of the actions
KEY_NAMES = {" ": "SPACE", ".": "PERIOD"}


def press(screen, keys, size=(556, 720)):
    """Press keys, let their moves play out, and return the picture's bytes."""
    surface = pygame.Surface(size)
    for key in keys:
        name = KEY_NAMES.get(key, key.upper())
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
    game = Game("small")
    env = RodeoEnv("small")
    solution = solve(game)
    match = Match(game, 5)
    env.reset(seed=5)
    while not match.ending:
        action = Action.N if match.rounds < 4 else solution.action(*match.cells())
        match.play(Action.W)
        match.undo()
        match.play(action)
        env.step(action)
        score = match.breakdown(solution)
        assert match.cells() == env.position
        assert score.rounds + score.still_to_go == pytest.approx(score.t_star + score.mistakes + score.luck)
    assert score.mistakes > 0


@pytest.fixture
def playing():
    return solved(Playing(Game(), 0))


def test_a_refused_move_costs_no_round(playing):
    press(playing, "ds")
    assert playing.match.rounds == 0
    assert "no round" in playing.coach()


def test_a_hint_replaces_a_refusal_and_names_the_best_move(playing):
    press(playing, "dsh")
    assert playing.coach() == "Hint: north-west."


def test_the_coach_prices_a_mistake_and_forgets_it_after_an_undo(playing):
    press(playing, "ha")
    assert playing.coach() == "That move cost 0.16 rounds. Best was north-west."
    press(playing, "uq")
    assert playing.match.rounds == 1
    assert playing.coach() == "A best move: it cost nothing."


def test_the_end_screen_adds_up():
    screen = solved(Playing(Game("small"), 1))
    press(screen, "ww")
    while not screen.match.ending:
        press(screen, LETTERS[screen.solving.result.action(*screen.match.cells())])
    *parts, total = (float(score.replace("−", "-").strip("= ")) for _, score in screen.score_lines())
    assert sum(parts) == pytest.approx(total) == screen.match.rounds


def test_a_hopeless_position_is_said_at_once():
    screen = solved(Playing(Game(["..B..", ".#C#.", ".#X#.", ".###."]), 0))
    press(screen, "x")
    assert screen.coach().startswith("Hopeless: the bull can never be penned")
    assert screen.match.value(screen.solving.result) == math.inf
    press(screen, "qu")
    assert screen.status() == "round 1, hopeless"


def watching(game, *agents):
    screen = solved(
        Watching(game, Players(game, [Chosen(agent, agent) for agent in agents], 0, ExitStack()), 0, 3.0, None)
    )
    press(screen, " n")
    return screen


def test_two_agents_meet_the_same_luck():
    screen = watching(Game(), "value-iteration", "value-iteration")
    press(screen, "." * 12)
    assert screen.matches[0].positions == screen.matches[1].positions
    assert screen.status() == "episode 2, round 12, paused"


def test_a_policy_files_arrows_leave_out_the_states_that_it_does_not_cover(tmp_path, monkeypatch):
    game = Game("classic-5")
    save_policy(game, solve(game), tmp_path / "best.npz")
    saved = load_policy(tmp_path / "best.npz")
    drawn = []
    arrows = overlays.arrows

    def spy(steps, *rest):
        drawn.append(steps)
        return arrows(steps, *rest)

    monkeypatch.setattr(overlays, "arrows", spy)
    screen = solved(Watching(game, Players(game, [Chosen("best.npz", saved)], 0, ExitStack()), 0, 3.0, None))
    press(screen, " na")
    positions = [game.decode(state) for state in saved.states]
    covered = {robot for bull, robot in positions if bull == game.corral.bull}
    assert set(drawn[-1]) == covered
    assert 0 < len(covered) < len(game.coordinates) - 1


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
        position = screen.history[-1]
        action = screen.solving.result.bull_action(screen.game.cell(position.bull), screen.game.cell(position.robot))
        press(screen, LETTERS[action])
    assert screen.history[-1].rounds == 25
    assert screen.history[-1].winner is None


def pixels(picture, size=(556, 720)):
    return np.frombuffer(picture, np.uint8).reshape(*size[::-1], 3)


@pytest.mark.parametrize(
    ("game", "present", "absent"),
    [
        (Game(), ["stay out", "through walls", "It charges"], ["crushed"]),
        (Game(["B....", "..X..", "....C"], temper=0.5), ["may charge"], ["stay out", "walls"]),
        (Game(sight=0, lethal=True), ["only wanders", "crushed"], ["charge"]),
    ],
)
def test_the_briefing_is_true_of_the_game(game, present, absent):
    assert [words for words in present + absent if words in briefing(game)] == present


def test_the_briefing_does_not_wait_for_the_solve(monkeypatch):
    monkeypatch.setattr("rodeo_scripts.window.playing.cached_solution", lambda game, progress: None)
    assert Playing(Game(), 0).coach() == briefing(Game())


def test_the_end_card_leaves_the_whole_board_in_view(monkeypatch):
    screen = solved(Playing(Game(["BX.C"]), 0))
    size = (556, 320)
    with_card = pixels(press(screen, "a", size), size)
    field = screen.stage.board.field
    monkeypatch.setattr("rodeo_scripts.window.playing.Card", lambda *parts: None)
    without_card = pixels(press(screen, "", size), size)
    changed_rows = np.flatnonzero((with_card != without_card).any(axis=(1, 2)))
    assert screen.match.ending == "penned in 1 round"
    assert screen.stage.board.field == field
    assert changed_rows.min() > field.bottom


@pytest.mark.parametrize(
    ("side", "key", "reason"),
    [
        ("bull", "c", "The bull cannot move diagonally."),
        ("bull", "a", "A bound bull must charge"),
        ("bull", "w", "North is blocked."),
        ("robot", "w", "North is blocked."),
    ],
)
def test_the_duel_says_why_a_move_is_refused(side, key, reason):
    screen = solved(Duelling(Game([".B..C", ".....", "X...."], sight=9), side, False))
    press(screen, "")
    turns = len(screen.history)
    press(screen, key)
    assert screen.message().startswith(reason)
    assert len(screen.history) == turns


def test_open_floor_is_never_called_blocked():
    screen = solved(Playing(Game(["BC#", "...", "X.."], cut_corners=False), 0))
    for key, reason in (("a", "The bull is in the way."), ("c", "You cannot cut"), ("d", "East is blocked.")):
        press(screen, key)
        assert screen.coach().startswith(reason)


def test_a_click_moves_the_bull_straight():
    screen = solved(Duelling(Game("small"), "bull", True))
    press(screen, "")
    spot = screen.stage.board.camera.centre((2, 3))
    screen.handle(pygame.Event(pygame.MOUSEBUTTONDOWN, button=pygame.BUTTON_LEFT, pos=spot))
    assert screen.game.cell(screen.history[-1].bull) == (0, 1)


def test_an_overlay_that_cannot_be_drawn_says_why():
    game = Game("classic-501")
    screen = Watching(game, Players(game, [Chosen("random", "random")], 0, ExitStack()), 0, 3.0, None)
    wait_for(lambda: screen.solving.too_large)
    screen.handle(pygame.Event(pygame.KEYDOWN, key=pygame.K_h))
    assert screen.message() == "No T*: this corral is too large to solve."


def test_a_mistake_is_marked_with_its_cost_once_it_is_made():
    solution = solve(Game())
    match = Match(Game(), 0)
    match.play(Action.W)
    for _ in range(6):
        match.play(solution.action(*match.cells()))
    moments = [comment(match, time, solution) for time in (0.25, 0.75, 6, 7)]
    assert [moment.marked_cells for moment in moments] == [[], [(12, 12)], [(12, 12)], []]
    assert [moment.readouts[1].value for moment in moments] == ["0", "0.16", "0.16", "0.16"]
    while match.rounds:
        match.undo()
    match.play(Action.NW)
    assert match.mistakes(solution, 1) == []


def test_only_the_poor_agent_is_marked():
    screen = watching(Game(), "random", "value-iteration")
    is_red = (pixels(press(screen, "....", (1112, 672)), (1112, 672)) == palette.ALARM).all(axis=2)
    assert is_red[:, :556].sum() > 200
    assert not is_red[:, 556:].any()
    match = screen.matches[0]
    solution = screen.solving.result
    assert match.mistakes(solution, 4)[-1].total == pytest.approx(match.breakdown(solution).mistakes)
    assert screen.message().endswith(" · A best move: it cost nothing.")


@pytest.mark.parametrize("keys", ["hb", "hab"])
def test_no_number_is_written_over_another(keys, monkeypatch):
    screen = watching(Game(), "random")
    written = []
    put = overlays.put
    press(screen, keys + "....")

    def spy(surface, picture, **anchor):
        written.append(picture.get_bounding_rect(128).move(put(surface, picture, **anchor).topleft))

    monkeypatch.setattr(overlays, "put", spy)
    screen.paint(pygame.Surface((556, 672)))
    distinct = list(map(pygame.Rect, set(map(tuple, written))))  # two mistakes may share a cell
    assert len(distinct) > 150
    assert [box for box in distinct if len(box.collidelistall(distinct)) > 1] == []


def test_the_readouts_of_two_boards_stay_apart_in_a_small_window(monkeypatch):
    screen = watching(Game(), "random", "heuristic")
    written = []
    put = panel.put
    monkeypatch.setattr(panel, "put", lambda *arguments, **anchor: written.append(put(*arguments, **anchor)))
    screen.paint(pygame.Surface((500, 400)))
    captions = written[::2]
    assert len(captions) == 8
    assert [box for box in captions if len(box.collidelistall(captions)) > 1] == []
