import warnings

import pytest

from rodeo_env import Corral, Game, lost_rounds, solve
from rodeo_env.plots import figure_bytes
from rodeo_env.rendering import with_fonts

from helpers import uniform_policy


def scales(figure):
    return {(axes.images[0].norm.vmin, axes.images[0].norm.vmax) for axes in figure.axes}


def test_both_boards_share_one_colour_scale():
    game = Game("small")
    for figure in (solve(game).plot(), lost_rounds(game, uniform_policy, limit=20).plot()):
        [(least, most)] = scales(figure)
        assert most == max(axes.images[0].get_array().max() for axes in figure.axes) > least


def test_numbers_are_written_where_there_is_room():
    solution = solve(Game())
    written = {text.get_position(): text.get_text() for text in solution.plot().axes[1].texts}
    assert len(written) == 160
    assert written[0, 0] == f"{solution.t_star:.1f}"


def test_numbers_are_left_out_where_cells_are_small():
    assert not solve(Game("classic-19")).plot().axes[1].texts


@pytest.mark.parametrize(
    ("terms", "ending"),
    [
        ({}, "from the start"),
        ({"discount": 0.9}, "with a discount of 0.9"),
        ({"horizon": 5}, "with a horizon of 5"),
        ({"discount": 0.9, "horizon": 5}, "with a discount of 0.9 and a horizon of 5"),
    ],
)
def test_the_title_says_what_was_solved(terms, ending):
    assert solve(Game("small"), **terms).plot().get_suptitle().endswith(ending)


@pytest.mark.parametrize("kind", ["png", "pdf", "svg"])
def test_a_name_in_any_script_is_drawn_without_a_warning(kind, tmp_path):
    path = tmp_path / "牧场\U0003fffd.txt"  # no font has the last letter
    path.write_text("BX.C")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        figure = solve(Game(Corral.load(path))).plot()
        assert figure_bytes(figure, kind)
    name = "牧场" if with_fonts("牧")[0][1] else r"\u7267\u573a"
    assert figure.get_suptitle().startswith(name + r"\U0003fffd")
