"""`rodeo answers`"""

import math
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rodeo_env.rules import OPTIONS
from rodeo_env.utils import printable, require_empty_folder, rounds, to_json
from rodeo_scripts.cli import output
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.options import GameOptions, Switch
from rodeo_scripts.cli.progress import bars
from rodeo_scripts.questions.calculations import answer_all

Answer = dict[str, Any]
MEANINGS = {
    "walk": "the bull's steps to a pen",
    "approach": "the robot's moves before the one into the bull's view",
    "behind": "how many more steps from a pen the robot is than the bull",
    "gate": "3 − the bull's steps to a pen, where that is positive",
}


@dataclass(frozen=True, kw_only=True)
class Options(GameOptions):
    """Answer the problem's seven questions for a corral and its rules."""

    plots: Path | None = None
    """Draw the exact tail, and the positions that the bull wins, into this new or empty folder."""
    json: Switch = False
    """Print one JSON document."""


def run(options: Options) -> None:
    game = options.game()
    if options.plots:
        require_empty_folder(options.plots)
    with bars() as shown:
        answers = answer_all(game, shown.solving(game))
    if options.plots:
        from rodeo_env.plots import saved
        from rodeo_scripts.questions.plots import duel_figure, tail_figure

        if answers["termination"]["tail"]:
            saved(tail_figure(game, answers["termination"]), options.plots / "tail.png")
        else:
            output.note("No tail is drawn: the start is hopeless.")
        if answers["duel"]["free_bull"]["bull"]:
            saved(duel_figure(game, answers["duel"]["free_bull"]), options.plots / "duel.png")
        else:
            output.note("No duel is drawn: the bull wins from no position.")
    if options.json:
        print(to_json(answers))
        return
    print(game.describe())
    for number, (key, question, tell) in enumerate(QUESTIONS, 1):
        print(f"\n{number}. {question}")
        for line in tell(answers[key]):
            print(textwrap.fill(line, 96, initial_indent="   ", subsequent_indent="   "))
    if answers["optimum"]["t_star"] < math.inf:
        command = shlex.join(["rodeo", "evaluate", "heuristic", *_flags(options)])
        print(f"   To score that agent here: {printable(command)}")


def formula(weights: dict[str, float]) -> str:
    """The estimate as a sum, without the terms whose weight is 0."""
    terms = (f"{weight:g} {term}".removesuffix(" one") for term, weight in weights.items() if weight)
    return " + ".join(terms).replace("+ -", "− ").replace("-", "−")


def _flags(options: Options) -> Iterator[str]:
    """The words that ask another command for the same game."""
    if options.corral != Options.corral:
        yield from [f"--corral={options.corral}"] if options.corral.startswith("-") else ["--corral", options.corral]
    for name, option in OPTIONS.items():
        if (value := getattr(options, name)) != option.default:
            flag = name.replace("_", "-")
            yield f"--no-{flag}" if value is False else f"--{flag}"
            if not isinstance(value, bool):
                yield str(value)


def _termination(answer: Answer) -> Iterator[str]:
    if answer["k"] is None:
        yield "It can: every unfinished state is hopeless."
    else:
        p = math.floor(answer["p"] * 1e4) / 1e4  # a lower bound, so rounded down
        yield (
            f"Best play never risks a hopeless state, and from every other state it pens the bull within "
            f"k = {answer['k']} rounds with a chance of at least p = {p:g}. So the chance of lasting more than "
            "m × k rounds is at most (1 − p)^m, and the mean is at most k / p, under "
            f"{math.floor(answer['mean_bound']) + 1}."
        )
        if not answer["tail"]:
            yield "But this corral's own start is hopeless."
    where = "; ".join(f"bull {at['bull']}, robot {at['robot']}" for at in answer["deadlock_positions"][:3])
    if answer["deadlocks"] > 3:
        where += "; and more"
    listed = f" ({where})" if where else ""
    yield (
        f"Hopeless states: {answer['hopeless_states']:,}. Deadlocks among them, where neither can ever move: "
        f"{answer['deadlocks']:,}{listed}."
    )


def _states(answer: Answer) -> Iterator[str]:
    yield (
        f"{answer['cells']:,} × {answer['cells'] - 1:,} = {answer['all']:,}, of which {answer['unfinished']:,} are "
        f"unfinished. From the start {answer['reachable']:,} can be reached, {answer['reachable_unfinished']:,} of "
        f"them unfinished."
    )


def _recurrence(answer: Answer) -> Iterator[str]:
    yield f"T*(b, c) = 0 with the bull in a pen (states: {answer['penned_states']:,})"
    yield f"T*(b, c) = ∞ where no policy is sure to pen it (states: {answer['hopeless_states']:,}), and after a crush"
    yield "T*(b, c) = 1 + min over the robot's moves c' of the mean of T*(b', c') over the bull's replies b'"
    yield f"It is exactly 1 where one move forces the bull in (states: {answer['one_round_states']:,})."
    moves = ", ".join(f"{move} {rounds(value)}" for move, value in answer["moves_at_start"].items())
    yield f"At the start, the moves are worth: {moves}."


def _algorithm(answer: Answer) -> Iterator[str]:
    yield (
        f"A graph search for the hopeless states, then value iteration: here {answer['sweeps']:,.0f} backups a state. "
        f"Their largest Bellman residual, with rounding, is at most r = {answer['residual'] * 1.05:.1e}, which proves "
        "V / (1 + r) ≤ T* ≤ V / (1 − r) in every finite state."
    )


def _optimum(answer: Answer) -> Iterator[str]:
    yield (f"No: {answer['why_hopeless']}." if answer["why_hopeless"] else f"Yes: T* = {answer['t_star']:.6f} rounds.")
    yield "With one rule read otherwise:"
    for reading in answer["readings"]:
        [(name, value)] = reading["change"].items()
        change, t_star = f"{name}={value}", rounds(reading["t_star"])
        yield f"  {change:<18} T* = {t_star:>9}   hopeless states: {reading['hopeless_states']:,}"


def _duel(answer: Answer) -> Iterator[str]:
    for key, verdict in answer.items():
        start = (
            "a draw" if verdict["start"] == "draw" else f"a win for the {verdict['start']} by round {verdict['rounds']}"
        )
        yield (
            f"With a {key.replace('_', ' ')} the start is {start}. Of the unfinished states the robot wins "
            f"{verdict['robot']:,}, the bull {verdict['bull']:,}, and {verdict['draw']:,} are drawn."
        )


def _heuristic(answer: Answer) -> Iterator[str]:
    if answer["weights"] is None:
        yield "There is nothing to estimate: T* is infinite in every unfinished state."
        return
    yield f"Fitted to this game, T* ≈ {formula(answer['weights'])}"
    yield from (f"  {term}: {meaning}" for term, meaning in MEANINGS.items() if answer["weights"][term])
    if answer["estimate_at_start"] is not None:
        yield (
            f"At the start, where T* is {answer['t_star']:.2f}, the estimate is {answer['estimate_at_start']:.2f} and "
            f"a proved lower bound is {answer['bound_at_start']:.2f}."
        )
    yield (
        f"Over the finite unfinished states, whose mean T* is {answer['mean_t_star']:.2f}, the estimate is off by "
        f"{answer['estimate_error']:.1%}. The bound is {answer['bound_shortfall']:.2f} rounds short, and the "
        f"bull's walk alone {answer['walk_shortfall']:.2f}."
    )
    yield (
        "An estimate lets the heuristic agent play with no solve. It keeps the constants that suit the classic board "
        f"at any size, which are off by {answer['classic_error']:.1%} here."
    )


QUESTIONS = (
    ("termination", "Why can the game not last forever, when the robot moves well?", _termination),
    ("states", "How many states are there?", _states),
    ("recurrence", "What recurrence does T* obey, and where is it known outright?", _recurrence),
    ("algorithm", "What algorithm computes it?", _algorithm),
    ("optimum", "Is T* finite for this corral, and what is it?", _optimum),
    ("duel", "Who wins the duel when both play perfectly?", _duel),
    ("heuristic", "What is a good, cheap estimate of T*, and what is it good for?", _heuristic),
)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("answers", Options, run, arguments)


if __name__ == "__main__":
    main()
