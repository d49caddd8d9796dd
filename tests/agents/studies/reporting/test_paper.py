"""The table and the plots that go into a paper."""

import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv, to_rgb

from rodeo_agents.studies.planning.agent_specs import AgentSpec
from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.reporting import plots, summary
from rodeo_agents.studies.reporting.latex import as_latex
from rodeo_agents.studies.reporting.latex_text import DEFINITIONS, escaped
from rodeo_agents.studies.reporting.palette import placed
from rodeo_agents.studies.reporting.styles import styles_for
from rodeo_env import Game
from rodeo_env.evaluation import REPORT_FIELDS
from rodeo_env.plots import finished_files

GAME = Game(["B...", ".#X.", "...C"])
AWKWARD_NAME = r"[a_b] & 5% $x^2$ \input{y} #~<|>-- ε"
MINE = AgentSpec(family="mine")
PUBLISHED = AgentSpec(family="ppo", kind="ppo", is_published=True)

needs_latex = pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="needs pdfLaTeX")


def score(seed, gap, steps, **critic):
    curve = [{"steps": at, "seconds": None, "gap": gap, "capped_rounds": 9.0, **critic} for at in (steps // 10, steps)]
    lost = {"finite": np.ones((2, 3, 4)), "infinite": np.zeros((2, 3, 4), bool), "limit": 50}
    run = {"seed": seed, "gap": gap, "steps": steps, "seconds": None, "curve": curve, "penned_in_round": [0, 0.5, 0.4]}
    return dict.fromkeys(REPORT_FIELDS, 1.0) | run | {"worst": [{}], "lost_rounds": lost}


def group(spec, gaps, game=0, steps=1000, rank=None, **critic):
    task = Task(GAME, f"corral-{game}", f"corral-{game}", t_star=5.0, limit=50)
    scores = [score(seed, gap, steps, **critic) for seed, gap in enumerate(gaps)]
    return summary.Group(task, spec, spec.family, scores, budget=1000, rank=rank)


def study(games, mine=MINE, rival_gap=0.7):
    """Ten seeds of the user's agent beside five published ones."""
    groups = []
    for game in range(games):
        groups.append(group(mine, np.linspace(0.36006, 0.45006, 10), game, rank=1))
        groups.append(group(PUBLISHED, rival_gap * np.array([0.5, 0.9, 1, 1.1, 21.9]), game, rank=2))
    return groups


def table(groups, unfinished=None):
    return as_latex(groups, summary.across_games(groups, is_finished=True), ["A note."], unfinished)


def compiled(body, folder, preamble=""):
    """Return pdfLaTeX's log, and the words of a page whose column is 3.25 inches wide."""
    source = rf"\documentclass{{article}}{preamble}\textwidth=3.25in\begin{{document}}{body}\end{{document}}"
    (folder / "a.tex").write_text(source, encoding="utf-8")
    keywords = {"cwd": folder, "capture_output": True, "encoding": "utf-8", "errors": "replace"}
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "a.tex"], **keywords)
    assert done.returncode == 0, done.stdout
    text = subprocess.run(["pdftotext", "-layout", "a.pdf", "-"], **keywords).stdout
    return done.stdout, " ".join(text.split())


def plot(groups, name):
    return next(each.figure for each in plots.plots(groups) if each.name == name)


def test_only_the_best_gap_is_bold():
    assert re.findall(r"\\textbf{([\d.]+)\\%}", table(study(1))) == ["40.5"]


def test_the_budget_is_stated_once_for_its_rows():
    longer = replace(group(AgentSpec(family="longer"), [0.1], steps=5000), budget=5000)
    groups = study(1)
    groups.insert(1, longer)
    found = re.findall(r"[\d,]+ steps|mine|longer|PPO", table(groups))
    assert found == ["1,000 steps", "mine", "PPO", "5,000 steps", "longer"]


def test_budgets_that_differ_by_game_are_each_stated():
    groups = [group(MINE, [0.1]), replace(group(MINE, [0.1], game=1, steps=5000), budget=5000)]
    assert "1,000 steps on corral-0, 5,000 steps on corral-1" in table(groups)


def test_a_run_that_is_off_its_budget_is_flagged():
    assert r"\ast" not in table([group(MINE, [0.1], steps=1050)])
    assert r"10.0\%$^\ast$" in table([group(MINE, [0.1], steps=1200)])


@needs_latex
def test_a_reader_sees_the_seeds_the_kinds_of_spread_and_that_the_study_is_unfinished(tmp_path):
    _, words = compiled(table(study(1), "This study is not done."), tmp_path)
    assert words.startswith("This study is not done. Agent Seeds corral-0")
    assert "mine 10 40.5% [37.0–44.0] PPO (published) 5 70.0% (35.0–1,530)" in words
    assert "Parentheses: the range over seeds. Square brackets: a 95%" in words


@needs_latex
def test_the_table_fits_its_column_whatever_the_games_and_names(tmp_path):
    long = AgentSpec(family="experiments/DoubleDuelingDistributionalQLearning_v2.py")
    tables = [table(study(games, long, rival_gap=123)) for games in (1, 2, 3, 10)]
    log, _ = compiled("".join(tables), tmp_path)
    assert "Overfull" not in log


@needs_latex
def test_the_rules_are_those_of_booktabs_where_it_is_loaded(tmp_path):
    _, words = compiled(table(study(1)), tmp_path, r"\def\toprule{\noalign{\hbox{TOP}}}\def\midrule{}\def\bottomrule{}")
    assert words.startswith("TOP Agent")


@needs_latex
def test_a_name_stays_text(tmp_path):
    _, words = compiled(table(study(1, AgentSpec(family=AWKWARD_NAME))), tmp_path)
    assert r"\input{y}" in words


@needs_latex
def test_every_character_compiles_with_no_package(tmp_path):
    letters = [chr(code) for code in (*range(0x20, 0x530), *range(0x1D00, 0x2300), 0x7267, 0x1F600)]
    body = "\n".join([*DEFINITIONS, *(escaped(f"a{letter}") for letter in letters if letter.isprintable())])
    _, words = compiled(body, tmp_path)
    assert "[U+7267]" in words


@pytest.mark.parametrize(
    ("name", "spelled"),
    [
        ("ϵ-greedy", r"$\epsilon$-greedy"),
        ("Ξλ", r"$\Xi$$\lambda$"),
        ("Q′", "Q$'$"),
        ("Q\u0302", r"\^{Q}"),
        ("ή", r"$\acute{\mbox{$\eta$}}$"),
        ("í", r"\'{\i}"),
        ("Q₂", r"Q\textsubscript{2}"),
        ("ę", r"\rodeolatin{\rodeochar{ę}{0119}}"),
        ("a--b", "a-{}-b"),
    ],
)
def test_letters_and_symbols_are_spelled(name, spelled):
    assert escaped(name) == spelled


def test_no_two_of_many_lines_look_alike_in_grey():
    styles = styles_for([AgentSpec(family=str(number), kind="ppo" if number % 2 else None) for number in range(13)])
    assert len({style["marker"] for style in styles.values()}) == 13


def test_own_agents_have_strong_colours_and_reference_agents_muted_ones():
    own = [AgentSpec(family=f"mine-{number}") for number in range(8)]
    references = [PUBLISHED, *(AgentSpec(family=kind, kind=kind) for kind in ("random", "heuristic", "planner"))]
    colours = {name: style["color"] for name, style in styles_for([*references, *own]).items()}
    saturations = {name: rgb_to_hsv(to_rgb(colour))[1] for name, colour in colours.items() if colour != "#000000"}
    assert len(set(colours.values())) == 12
    assert {name for name, each in saturations.items() if each < 0.4} == {each.name for each in references}


def test_an_agent_keeps_its_looks_in_another_order_with_another_name_and_beside_baselines():
    agents = [AgentSpec(family=f"mine-{number}.py") for number in range(7)]
    before = styles_for(agents)
    after = styles_for([PUBLISHED, *agents[:0:-1], replace(agents[0], alias="Ours")])
    after[agents[0].name] = after["Ours"]
    assert {name: after[name] for name in before} == before


def test_an_agent_keeps_its_looks_when_others_are_left_out():
    agents = [AgentSpec(family=f"mine-{number}.py") for number in range(10)]
    alone = {name: styles_for([agent])[name] for name, agent in placed(agents).items()}
    assert alone == styles_for(agents)


@pytest.mark.parametrize(
    ("name", "axis"),
    [
        ("corral-0-learning-steps", "yaxis"),
        ("all-games-curves", "yaxis"),
        ("all-games-gap", "xaxis"),
        ("all-games-profiles", "xaxis"),
    ],
)
def test_a_reference_agent_near_zero_leaves_the_others_room(name, axis):
    gaps = getattr(plot(study(2, rival_gap=1e-9), name).axes[-1], axis)
    assert 0.005 < gaps.get_view_interval()[0] <= 0.01


def test_the_axis_says_that_smaller_gaps_are_drawn_at_its_end():
    axes = plot(study(1, rival_gap=1e-9), "corral-0-learning-steps").axes[-1]
    assert axes.get_yticklabels()[0].get_text() == "≤1%"


def test_the_users_own_small_gap_is_drawn_to_scale():
    axes = plot([group(MINE, [0.0002]), group(PUBLISHED, [0.5])], "corral-0-learning-steps").axes[-1]
    assert axes.get_lines()[0].get_ydata().tolist() == [0.0002, 0.0002]


def test_the_critics_bias_is_drawn_with_its_sign_and_with_zero():
    error, bias, _ = plot([group(MINE, [0.5], critic_error=3.0, critic_bias=-2.0)], "corral-0-critic").axes
    assert [line.get_ydata()[0] for line in (*error.get_lines(), *bias.get_lines())] == [3, -2, 0]


def test_a_critic_with_no_recorded_bias_has_no_panel_for_it():
    panels = plot([group(MINE, [0.5], critic_error=3.0)], "corral-0-critic").axes
    assert [axes.get_ylabel() for axes in panels] == ["critic error", "gap to the optimum"]


def test_a_published_agent_has_no_map_of_lost_rounds():
    assert [each.name for each in plots.plots(study(1)) if each.group] == ["corral-0-lost-mine"]


def test_a_plot_is_a_column_wide_and_its_names_are_text():
    figure = plot(study(1, AgentSpec(family="$x^2$")), "corral-0-rounds")
    svg = finished_files(figure, ["svg"])["svg"].decode()
    assert 'width="234pt"' in svg
    assert ">$x^2$</text>" in svg
