"""The docs' code runs, their links lead somewhere, and their exact figures are the program's."""

import copy
import csv
import inspect
import json
import re
import runpy
import shutil
from pathlib import Path

import pytest

import rodeo_agents
import rodeo_env
from rodeo_agents.settings import DQNSettings, PPOSettings
from rodeo_env import IDS, Corral, Game, solve
from rodeo_scripts.answers import formula
from rodeo_scripts.questions.calculations import answer_all

from helpers import ROOT, needs_train

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def printed_in(notebook):
    return "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ()))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@needs_train
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
@pytest.mark.slow
def test_the_code_runs(page, tmp_path, monkeypatch, capsys):
    if page.name == "offline.md":
        pytest.importorskip("minari")
    if page.name == "jax.md":
        pytest.importorskip("jax")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page)), names)
    assert names.keys() & {"env", "report", "results", "solution"}
    promised = re.findall(r"It prints `(.*?)`", page.read_text("utf-8"))
    assert set(promised) <= set(capsys.readouterr().out.splitlines())
    assert promised or page.name not in ("README.md", "teaching.md")


@needs_train
@pytest.mark.slow
def test_the_tutorial_runs_in_a_fresh_kernel_and_shows_what_is_saved_in_it(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    saved, fresh = (nbformat.read(ROOT / "docs" / "tutorial.ipynb", as_version=4) for _ in range(2))
    nbclient.NotebookClient(fresh, resources={"metadata": {"path": tmp_path}}).execute()
    shown, expected = (
        [output.data for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]
        for notebook in (fresh, saved)
    )
    assert [set(each) for each in shown] == [set(each) for each in expected]
    assert all(each.keys() & {"image/png", "text/html"} for each in shown)
    before, after = (float(gap) for gap in re.findall(r"(?:steps|ent_coef 0.1): gap ([\d.]+)%", printed_in(fresh))[-2:])
    assert after < before
    untrained = slice(-2)  # a network's figures differ between machines
    assert [each["text/plain"] for each in shown[untrained]] == [each["text/plain"] for each in expected[untrained]]


@pytest.mark.slow
def test_the_lessons_solution_gets_the_mark_that_it_prints(rodeo):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    Path("submissions/ada").mkdir(parents=True)
    saved = nbformat.read(shutil.copy(ROOT / "docs" / "lesson" / "solution.ipynb", "submissions/ada"), 4)
    fresh = copy.deepcopy(saved)
    nbclient.NotebookClient(fresh, resources={"metadata": {"path": "submissions/ada"}}).execute()
    page = (ROOT / "docs" / "teaching.md").read_text("utf-8")
    command = re.search(r"^rodeo (grade submissions --corral small.*--out marks)$", page, re.MULTILINE)[1]
    assert rodeo(*command.split()).status == 0
    [row] = csv.DictReader(Path("marks/grades.csv").read_text("utf-8-sig").splitlines())
    assert float(row["gap"]) < 0.01
    assert row["calls_ours"] == ""
    for notebook in (fresh, saved):
        assert f"its gap is {float(row['gap']):.3%}." in printed_in(notebook)


def test_the_lesson_and_its_solution_differ_only_in_the_exercises():
    exercises, solution = (lessons_code(name) for name in ("exercises", "solution"))
    for given, worked in zip(exercises, solution, strict=True):
        assert set(given.splitlines()) - set(worked.splitlines()) <= {"    raise NotImplementedError"}


def lessons_code(name):
    cells = json.loads((ROOT / "docs" / "lesson" / f"{name}.ipynb").read_text("utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


@pytest.mark.parametrize(
    ("exercise", "right", "wrong"),
    [
        ("action_values", "reward + V[after]", "reward + 0.99 * V[after]"),
        ("action_values", "reward + V[after]", "V[after]"),
        ("action_values", "p * (reward + V[after])", "reward + p * V[after]"),
        ("action_values", "V[after]", "V[state]"),
        ("action_values", "sum(p * (", "max(("),
        ("sweep", "max(", "min("),
        ("sweep", "max(", "np.argmax("),
        ("sweep", "max(", "np.mean("),
        ("sweep", "return [", "V[:] = ["),
        ("choose", "< epsilon", "> epsilon"),
        ("choose", "estimates.index(max(estimates))", "max(estimates)"),
        ("choose", "max(estimates)", "min(estimates)"),
        ("choose", "random.randrange(n_actions)", "random.randint(0, n_actions)"),
        ("choose", "random.randrange(n_actions)", "random.randrange(4)"),
        ("target", "reward if terminated else ", ""),
        ("target", "reward if", "0 if"),
        ("target", "gamma * ", ""),
        ("target", "reward + gamma * max(next_estimates)", "gamma * (reward + max(next_estimates))"),
        ("target", "max(", "np.mean("),
        ("falling_step_size", "10 / (9 + visit)", "1 / visit"),
        ("falling_step_size", "(9 + visit)", "9 + visit"),
    ],
)
def test_a_likely_wrong_answer_fails_the_lessons_check(exercise, right, wrong):
    with pytest.raises(AssertionError):
        check_answer(exercise, right, wrong)


@pytest.mark.parametrize(
    ("exercise", "right", "wrong", "hint"),
    [
        ("action_values", "_ in outcomes", "ended in outcomes if not ended", "do not skip"),
        ("action_values", "reward + V[after]", "-1 + V[after]", "Take each reward from P"),
        ("choose", "< epsilon", "< 0", "never explores"),
    ],
)
def test_the_lessons_check_names_the_mistake(exercise, right, wrong, hint):
    with pytest.raises(AssertionError, match=hint):
        check_answer(exercise, right, wrong)


def test_another_right_answer_passes_the_lessons_check(capsys):
    check_answer(
        "action_values", "V[after]) for p, after, reward, _", "V[after] * (not end)) for p, after, reward, end"
    )
    assert capsys.readouterr().out.endswith("action_values is right.\n")


def check_answer(exercise, right, wrong):
    """Run an exercise's check cell on the worked answer, with one part of it replaced."""
    sources, names = lessons_code("solution"), {}
    at = next(at for at, source in enumerate(sources) if source.startswith(f"def {exercise}("))
    for source in sources[: min(at, 4)]:  # the game, and the first exercise with its check
        exec(source, names)
    assert right in sources[at]
    exec(sources[at].replace(right, wrong), names)
    exec(sources[at + 1], names)


def test_the_results_are_the_published_ones():
    rows = runpy.run_path(ROOT / "benchmarks" / "baselines.py")["rows"]()
    assert [row for row in rows if row not in (ROOT / "docs" / "results.md").read_text("utf-8")] == []


@pytest.mark.parametrize("package", [rodeo_env, rodeo_agents], ids=lambda package: package.__name__)
def test_each_public_name_says_what_it_takes_and_returns(package):
    for name in package.__all__:
        public = getattr(package, name)
        assert public.__doc__, name
        if inspect.isfunction(public):
            assert "Returns:" in public.__doc__, name
            described = [f"{each}:" in public.__doc__ for each in inspect.signature(public).parameters]
            assert all(described) or "are `evaluate`'s" in public.__doc__, name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r'(?:\]\(|src=")(?!https://)([^)"]+)', page.read_text("utf-8")):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target


def test_the_table_of_defaults():
    text = (ROOT / "docs" / "agents.md").read_text("utf-8")
    columns = [
        kind(steps=steps).for_game(Game()).in_effect()
        for kind in (PPOSettings, DQNSettings)
        for steps in (100_000, None)
    ]
    for name in PPOSettings.SMALL | DQNSettings.SMALL:
        cells = "".join(f" {each[name]:,} |" if name in each else " |" for each in columns)
        assert f"| `{name}` |{cells}" in text


def test_the_corrals_table():
    page = (ROOT / "docs" / "corrals.md").read_text("utf-8")
    for game in map(Game, Corral.names()):
        assert re.search(rf"\| `{game.corral.name}` \|.*\| {game.n_states:,} \| {solve(game).t_star:.3f} \|", page)


def test_the_ids_table():
    page = (ROOT / "docs" / "environment.md").read_text("utf-8")
    for name, (_, limit, threshold) in IDS.items():
        assert re.search(rf"\| `{name}` \|.*\| {limit} \| −{-threshold:g} \|", page)


def test_the_seven_answers():
    page, answers = (ROOT / "docs" / "answers.md").read_text("utf-8"), answer_all(Game())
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
