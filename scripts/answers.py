"""`rodeo answers`: put the answers to the problem's seven questions into words."""

import math
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rodeo_env.core import Game
from rodeo_env.rules import OPTIONS
from rodeo_env.utils import printable, require_empty_folder, rounds, to_json
from rodeo_scripts.cli import output
from rodeo_scripts.cli.command import run_command
from rodeo_scripts.cli.options import GameOptions, Switch
from rodeo_scripts.cli.progress import bars
from rodeo_scripts.questions.calculations import answer_all

Answer = dict[str, Any]  # the numbers that answer one question
LINE_WIDTH = 96
INDENT = "   "
DEADLOCKS_LISTED = 3
# The meaning of each term of the heuristic's estimate.
MEANINGS = {
    "walk": "the bull's steps to a pen",
    "approach": "the robot's moves before the one into the bull's view",
    "behind": "how many more steps from a pen the robot is than the bull",
    "gate": "3 − the bull's steps to a pen, where that is positive",
}


@dataclass(frozen=True, kw_only=True)
class Options(GameOptions):
    """Answer the problem's seven questions for a corral and its rules.

    They ask why the game ends, how many states it has, what recurrence T* obeys, how to compute it, what its value is,
    who wins the duel, and how to estimate T* cheaply.
    """

    plots: Path | None = None
    """Save two plots in this new or empty folder: the chance that the bull is still free after each round, and the
    positions from which it wins the duel. By default there are no plots."""
    json: Switch = False
    """Print the result as JSON."""


def run(options: Options) -> None:
    """Work out the answers, draw the plots if they are asked for, and print the answers."""
    game = options.game()
    if options.plots:
        require_empty_folder(options.plots)
    with bars() as progress_bars:
        answers = answer_all(game, progress_bars.solving(game))
    if options.plots:
        _save_plots(game, answers, options.plots)
    if options.json:
        print(to_json(answers))
        return
    print(game.describe())
    for number, (key, question, describe) in enumerate(QUESTIONS, 1):
        print(f"\n{number}. {question}")
        for paragraph in describe(answers[key]):
            print(textwrap.fill(paragraph, LINE_WIDTH, initial_indent=INDENT, subsequent_indent=INDENT))
    if answers["optimum"]["t_star"] < math.inf:
        command = shlex.join(["rodeo", "evaluate", "heuristic", *_game_arguments(options)])
        print(f"{INDENT}To score that agent here: {printable(command)}")


def formula(weights: dict[str, float]) -> str:
    """Write the estimate as a sum of weighted terms, without those whose weight is 0."""
    terms = []
    for name, weight in weights.items():
        if weight:
            terms.append(f"{weight:g}" if name == "one" else f"{weight:g} {name}")
    return " + ".join(terms).replace("+ -", "− ").replace("-", "−")


def _save_plots(game: Game, answers: dict[str, Answer], folder: Path) -> None:
    """Draw the tail and the duel into a folder. Print a note in place of a plot that would show nothing."""
    from rodeo_env.plots import saved
    from rodeo_scripts.questions.plots import duel_figure, tail_figure

    termination = answers["termination"]
    if termination["tail"]:
        saved(tail_figure(game, termination), folder / "tail.png")
    else:
        output.note("tail.png is not drawn, since no policy is sure to pen the bull from the start.")
    verdict = answers["duel"]["free_bull"]
    if verdict["bull"]:
        saved(duel_figure(game, verdict), folder / "duel.png")
    else:
        output.note("duel.png is not drawn, since the bull cannot win the duel from any position.")


def _game_arguments(options: Options) -> list[str]:
    """Return the arguments that ask another command for the same game."""
    arguments = []
    if options.corral.startswith("-"):  # as a separate word, the name would be taken for an option
        arguments.append(f"--corral={options.corral}")
    elif options.corral != Options.corral:
        arguments += ["--corral", options.corral]
    for name, option in OPTIONS.items():
        value = getattr(options, name)
        if value == option.default:
            continue
        flag = name.replace("_", "-")
        if value is True:
            arguments.append(f"--{flag}")
        elif value is False:
            arguments.append(f"--no-{flag}")
        else:
            arguments += [f"--{flag}", str(value)]
    return arguments


def _describe_termination(answer: Answer) -> Iterator[str]:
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
    positions = answer["deadlock_positions"][:DEADLOCKS_LISTED]
    where = "; ".join(f"bull {position['bull']}, robot {position['robot']}" for position in positions)
    if answer["deadlocks"] > DEADLOCKS_LISTED:
        where += "; and more"
    listed = f" ({where})" if where else ""
    yield (
        f"Hopeless states: {answer['hopeless_states']:,}. Deadlocks among them, where neither can ever move: "
        f"{answer['deadlocks']:,}{listed}."
    )


def _describe_states(answer: Answer) -> Iterator[str]:
    yield (
        f"{answer['cells']:,} × {answer['cells'] - 1:,} = {answer['all']:,}, of which {answer['unfinished']:,} are "
        f"unfinished. From the start {answer['reachable']:,} can be reached, {answer['reachable_unfinished']:,} of "
        f"them unfinished."
    )


def _describe_recurrence(answer: Answer) -> Iterator[str]:
    yield f"T*(b, c) = 0 with the bull in a pen (states: {answer['penned_states']:,})"
    yield f"T*(b, c) = ∞ where no policy is sure to pen it (states: {answer['hopeless_states']:,}), and after a crush"
    yield "T*(b, c) = 1 + min over the robot's moves c' of the mean of T*(b', c') over the bull's replies b'"
    yield f"It is exactly 1 where one move forces the bull in (states: {answer['one_round_states']:,})."
    moves = ", ".join(f"{move} {rounds(value)}" for move, value in answer["moves_at_start"].items())
    yield f"At the start, the moves are worth: {moves}."


def _describe_algorithm(answer: Answer) -> Iterator[str]:
    residual = answer["residual"] * 1.05  # an upper bound, so raised by the most that two digits can round it down
    yield (
        f"A graph search for the hopeless states, then value iteration: here {answer['sweeps']:,.0f} backups a state. "
        f"Their largest Bellman residual, with rounding, is at most r = {residual:.1e}, which proves "
        "V / (1 + r) ≤ T* ≤ V / (1 − r) in every finite state."
    )


def _describe_optimum(answer: Answer) -> Iterator[str]:
    if answer["why_hopeless"]:
        yield f"No: {answer['why_hopeless']}."
    else:
        yield f"Yes: T* = {answer['t_star']:.6f} rounds."
    yield "With one rule changed:"
    for variant in answer["readings"]:
        [(name, value)] = variant["change"].items()
        change = f"{name}={value}"
        t_star = rounds(variant["t_star"])
        yield f"  {change:<18} T* = {t_star:>9}   hopeless states: {variant['hopeless_states']:,}"


def _describe_duel(answer: Answer) -> Iterator[str]:
    for key, verdict in answer.items():
        bull = key.replace("_", " ")
        winner = verdict["start"]
        outcome = "a draw" if winner == "draw" else f"a win for the {winner} by round {verdict['rounds']}"
        yield (
            f"With a {bull} the start is {outcome}. Of the unfinished states the robot wins "
            f"{verdict['robot']:,}, the bull {verdict['bull']:,}, and {verdict['draw']:,} are drawn."
        )


def _describe_heuristic(answer: Answer) -> Iterator[str]:
    if answer["weights"] is None:
        yield "There is nothing to estimate: T* is infinite in every unfinished state."
        return
    yield f"Fitted to this game, T* ≈ {formula(answer['weights'])}"
    for term, meaning in MEANINGS.items():
        if answer["weights"][term]:
            yield f"  {term}: {meaning}"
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


# For each question: its key in `answer_all`'s result, its wording, and the function that yields its paragraphs.
QUESTIONS = (
    ("termination", "Why can the game not last forever, when the robot moves well?", _describe_termination),
    ("states", "How many states are there?", _describe_states),
    ("recurrence", "What recurrence does T* obey, and where is it known outright?", _describe_recurrence),
    ("algorithm", "What algorithm computes it?", _describe_algorithm),
    ("optimum", "Is T* finite for this corral, and what is it?", _describe_optimum),
    ("duel", "Who wins the duel when both play perfectly?", _describe_duel),
    ("heuristic", "What is a good, cheap estimate of T*, and what is it good for?", _describe_heuristic),
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `rodeo answers` with these arguments, or else with those of this process."""
    run_command("answers", Options, run, arguments)


if __name__ == "__main__":
    main()
