"""The docs' code runs, their links lead somewhere, and their exact figures are the program's."""

import re

import pytest

from rodeo_env import IDS, Corral, Game, solve
from rodeo_scripts.answers import formula
from rodeo_scripts.questions.calculations import answer_all

from helpers import ROOT, needs_train

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@needs_train
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch, capsys):
    if page.name == "offline.md":
        pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page)), names)
    assert names.keys() & {"env", "report", "results", "solution"}
    assert page.name != "README.md" or "the best is 24.01" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r'(?:\]\(|src=")(?!https://)([^)"]+)', page.read_text()):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target


def test_the_corrals_table():
    page = (ROOT / "docs" / "corrals.md").read_text()
    for game in map(Game, Corral.names()):
        assert re.search(rf"\| `{game.corral.name}` \|.*\| {game.n_states:,} \| {solve(game).t_star:.3f} \|", page)


def test_the_ids_table():
    page = (ROOT / "docs" / "environment.md").read_text()
    for name, (_, limit, threshold) in IDS.items():
        assert re.search(rf"\| `{name}` \|.*\| {limit} \| −{-threshold:g} \|", page)


def test_the_seven_answers():
    page, answers = (ROOT / "docs" / "answers.md").read_text(), answer_all(Game())
    ending, states, known, heuristic = (answers[key] for key in ("termination", "states", "recurrence", "heuristic"))
    [deadlock] = ending["deadlock_positions"]
    expected = [
        "mouth {bull} and the robot on the pen {robot}".format(**deadlock),
        "k = {k} and p = {p:.3f}".format(**ending),
        *(f"| {states[key]:,} |" for key in ("all", "unfinished", "reachable", "reachable_unfinished")),
        "the {penned_states} penned states and the {hopeless_states} hopeless state".format(**known),
        "exactly 1 in the {one_round_states} states".format(**known),
        f"**{answers['optimum']['t_star']:.8f}**",
        *(
            "| `{}={}` | {t_star:.4f} | {hopeless_states} |".format(*reading["change"].popitem(), **reading)
            for reading in answers["optimum"]["readings"]
        ),
        *(
            "| {} | {robot} | {bull} | {draw:,} |".format(name.replace("_", " "), **verdict)
            for name, verdict in answers["duel"].items()
        ),
        formula(heuristic["classic_weights"]),
        "off by {estimate_error:.1%}:\n\n    T* ≈ ".format(**heuristic) + formula(heuristic["weights"]),
        "| {mean_t_star:.1f} | {classic_error:.1%} | {walk_shortfall:.1f} | {bound_shortfall:.1f} |".format(
            **heuristic
        ),
    ]
    assert [words for words in expected if words not in page] == []
    assert {verdict["start"] for verdict in answers["duel"].values()} == {"draw"}
