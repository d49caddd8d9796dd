"""The Markov chain that a policy makes of a game, over the states that it can reach.

A plane is one row of a [robot, bull] table. It is live in a round if it holds any probability that matters.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rodeo_env.core import Game
from rodeo_env.evaluation.policy_table import (
    LISTED,
    MOVES,
    NO_MOVE,
    PolicyTable,
    lasting_draw,
    lasting_states,
    new_successors,
    step_forward,
)
from rodeo_env.rules import PLAYING, robots_moves
from rodeo_env.solver import Progress, Sweeper, build_layout
from rodeo_env.utils import require_memory, whole_number

if TYPE_CHECKING:
    from rodeo_env.evaluation.long_run import LongRun
    from rodeo_env.markov import Effort

BYTES_PER_STATE = 19  # the moves, the search's marks and two tables of probabilities
BYTES_PER_START = 64
STATES_PER_QUESTION = 2**16  # the most that the policy is asked about at once
LONGEST_TIMED_LIMIT = 100_000  # for a policy that depends on the rounds left
NEGLIGIBLE = 1e-14  # rounds: all the probability that is dropped to save work changes a mean by less than this
FIRST_LOOK_FOR_TRAPS = 4096  # rounds between checks of whether the game can still end
ROUNDS_SAMPLED = 1000  # `sample_visits` looks no further than this
MOST_LINGERING = 3  # states in `Endings.lingering`
RAREST_LINGERING = 1e-10  # each of those is likelier than this

# A policy as a function: from state numbers and the rounds left, the game's own actions or their probabilities.
Decide = Callable[[np.ndarray, int | None], np.ndarray]


class Moment(NamedTuple):
    """The distribution of play in one round."""

    here: np.ndarray  # the probability of each [robot, bull] as the round begins; valid only in the live planes
    is_live: np.ndarray  # by robot cell: whether its plane holds any probability that matters
    table: PolicyTable
    playing: float  # the probability that the round is played
    penned: float  # the probability that the bull is penned in this round
    crushed: float  # the probability that the robot is crushed in it


class Endings(NamedTuple):
    """The probabilities of how and when an episode ends, under a time limit."""

    penned: np.ndarray  # in rounds 1, 2, …, as far as any probability is left
    crushed: np.ndarray
    unfinished: float  # the probability of no ending within the limit
    lingering: np.ndarray  # the likeliest states in the last round, if they are likely enough to matter


@dataclass(frozen=True, eq=False)
class Chain:
    """A policy's answers, from which every exact score follows. It holds on to neither the policy nor the env."""

    game: Game
    starts: np.ndarray  # equally likely
    limit: int | None
    table: PolicyTable
    by_round: list[tuple[np.ndarray, np.ndarray]] | None = None  # if timed: each round's states and answers

    @classmethod
    def explore(
        cls,
        game: Game,
        decide: Decide,
        starts: np.ndarray,
        limit: int | None = None,
        *,
        is_timed: bool = False,
        everywhere: np.ndarray | None = None,
        progress: Progress | None = None,
    ) -> "Chain":
        """Build a policy's chain by a breadth-first search, asking it about each state that it can reach.

        Args:
            game: The game.
            decide: The policy.
            starts: The states in which an episode may begin.
            limit: The time limit, or None.
            is_timed: Whether the policy depends on the rounds left. It is then asked again in every round.
            everywhere: States to search from, in place of `starts`.
            progress: As for `evaluate`.
        """
        frontier = starts if everywhere is None else everywhere
        require_room(game, len(frontier))
        table = PolicyTable.empty(game)
        marks = np.zeros((game.n_cells, game.n_cells), np.uint8)
        bulls, robots = game.split(frontier)
        marks[robots, bulls] = LISTED
        n_asked = 0
        by_round: list[tuple[np.ndarray, np.ndarray]] = []

        for rounds_done in itertools.count():
            if not len(frontier) or (is_timed and rounds_done == limit):
                break
            rounds_left = None
            if is_timed:
                marks[:] = 0
                longest = whole_number("for a policy that depends on the time, limit", limit, 1, LONGEST_TIMED_LIMIT)
                rounds_left = longest - rounds_done

            successors = []
            batches = []
            for first in range(0, len(frontier), STATES_PER_QUESTION):
                states = frontier[first : first + STATES_PER_QUESTION]
                answers = decide(states, rounds_left)
                table = table.with_answers(game, states, answers)
                indices, _ = new_successors(game.rules, table, states, marks)
                successors.append(indices)
                if is_timed:
                    batches.append((states, answers))
                n_asked += len(states)
                if progress:
                    progress("asking the policy", n_asked / game.n_states)

            if is_timed:
                states, answers = _concatenate_batches(game, batches)
                by_round.append((states, answers))
                require_memory((states.nbytes + answers.nbytes) * 64, "A policy that depends on the time")
            frontier = _states_in_plane_order(game, successors)
        return cls(game, starts, limit, table, by_round if is_timed else None)

    @classmethod
    def of_actions(
        cls, game: Game, actions: np.ndarray, starts: np.ndarray, progress: Progress | None = None
    ) -> "Chain":
        """Build the chain, with no time limit, of an array that has an action for each state number."""
        return cls.explore(game, lambda states, _: actions[states].astype(np.int64), starts, progress=progress)

    @property
    def is_stochastic(self) -> bool:
        """Whether the policy answered with probabilities in any state, even if they were all 0 or 1."""
        return bool(len(self.table.weights))

    def states(self) -> np.ndarray:
        """Return the numbers of the states that the policy was asked about, in rising order."""
        bulls, robots = np.nonzero(self.table.moves.T != NO_MOVE)
        return self.game.join(np.ascontiguousarray(bulls), np.ascontiguousarray(robots))

    def tables(self, backwards: bool = False) -> Iterator[PolicyTable]:
        """Yield the policy's table for each round, without end if it does not depend on the time.

        Each table is valid only until the next is taken.
        """
        if self.by_round is None:
            while True:
                yield self.table
        table = PolicyTable.empty(self.game)
        by_round = self.by_round[::-1] if backwards else self.by_round
        for states, answers in by_round:
            table = table.with_answers(self.game, states, answers)
            yield table

    def moments(self, negligible: float = 0.0, progress: Progress | None = None, stage: str = "") -> Iterator[Moment]:
        """Yield the distribution of play in rounds 1, 2, …, whatever the limit, while any probability is left.

        A plane that holds no more than `negligible` is dropped. The arrays are reused from round to round.
        """
        game = self.game
        n_cells = game.n_cells
        require_memory(16 * n_cells**2, f"Scoring a policy over {game.n_states:,} states")
        layout = build_layout(game)
        sweeper = self.sweeper(progress, stage)
        here = np.zeros((n_cells, n_cells))
        later = np.zeros((n_cells, n_cells))
        totals = np.zeros((n_cells, 3))

        bulls, robots = game.split(self.starts)
        here[robots, bulls] = 1 / len(self.starts)
        is_live = np.isin(np.arange(n_cells), robots)
        playing = 1.0
        with sweeper.threads_kept():
            for table in self.tables():
                sweeper.each_plane(step_forward, layout, table, here, is_live, later, totals)
                still_playing, penned, crushed = totals.sum(axis=0).tolist()
                yield Moment(here, is_live, table, playing, penned, crushed)
                here, later = later, here
                is_live = totals[:, PLAYING] > negligible
                playing = still_playing
                if not playing:
                    return

    def moments_within(self, limit: int, progress: Progress | None = None) -> Iterator[Moment]:
        """Yield `moments` up to a limit, or until the chance of playing on is too small to change any score."""
        # A dropped episode could have cost the whole limit, and 1,000 for a crush.
        negligible = NEGLIGIBLE / (self.game.n_cells * min(limit, FIRST_LOOK_FOR_TRAPS) * (limit + 1000))
        moments = self.moments(negligible, progress, "scoring")
        return (moment for _, moment in zip(range(limit), moments, strict=False))

    def endings(self, progress: Progress | None = None) -> Endings:
        """Return how and when episodes end under the chain's time limit. It is worked out only once."""
        cache = vars(self)  # the dataclass is frozen, and `cached_property` could not take `progress`
        if "_endings" not in cache:
            cache["_endings"] = self._follow_to_limit(progress)
        return cache["_endings"]

    def moves_at(self, states: np.ndarray, rounds_done: np.ndarray) -> np.ndarray:
        """Return the probability of each move, the stay included, in each state after its own number of rounds."""
        if self.by_round is None:
            return self.table.rows(self.game, states)
        rows = np.zeros((len(states), MOVES))
        for round_index, table in zip(range(rounds_done.max() + 1), self.tables(), strict=False):
            in_round = rounds_done == round_index
            rows[in_round] = table.rows(self.game, states[in_round])
        return rows

    def sample_visits(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw `count` states, as often as play meets them within the limit and the first `ROUNDS_SAMPLED` rounds.

        Returns:
            The states, and the rounds done before each.
        """
        limit = min(self.limit or ROUNDS_SAMPLED, ROUNDS_SAMPLED)
        playing = np.array([moment.playing for moment in self.moments_within(limit)])
        draws_by_round = rng.multinomial(count, playing / playing.sum())
        states = []
        for moment, n_draws in zip(self.moments_within(limit), draws_by_round, strict=True):
            cumulative = np.where(moment.is_live[:, None], moment.here, 0.0).ravel().cumsum()
            draws = rng.random(n_draws) * cumulative[-1]
            indices = cumulative.searchsorted(draws, "right").clip(max=len(cumulative) - 1)
            robots, bulls = np.divmod(indices, self.game.n_cells)
            states.append(self.game.join(bulls, robots))
        rounds_done = np.arange(len(draws_by_round)).repeat(draws_by_round)
        return np.concatenate(states), rounds_done

    def lasting_draws(self) -> Callable[[int, int, int, float], float]:
        """Return a function that steers the bull's random draws so that an episode lasts as long as it can.

        Given the bull's cell, the robot's cell, an action and a draw, the function returns a draw after which the
        episode can last for ever, if it finds one.
        """
        lasting = lasting_states(self.game.rules, self.table, self.states())
        rule_fields = tuple(self.game.rules)
        return lambda bull, robot, action, draw: lasting_draw(bull, robot, action, draw, lasting, *rule_fields)

    def sweeper(self, progress: Progress | None = None, stage: str = "") -> Sweeper:
        """Return a `Sweeper` that shares this chain's kernels out among threads."""
        work = 4 if self.is_stochastic else 1
        return Sweeper(self.game, progress=progress, stage=stage, work=work)

    def long_run(self, effort: "Effort | None" = None) -> "LongRun":
        """Build the chain's sparse matrix, from which the results with no time limit are solved."""
        from rodeo_env.evaluation.long_run import LongRun  # late, since it loads scipy

        return LongRun(self.game, self.table, self.states(), self.starts, effort)

    def _follow_to_limit(self, progress: Progress | None) -> Endings:
        assert self.limit
        endings = []
        moment = None
        for rounds_done, moment in enumerate(self.moments_within(self.limit, progress), 1):
            endings.append((moment.penned, moment.crushed))
            looks_for_traps = rounds_done % FIRST_LOOK_FOR_TRAPS == 0
            if looks_for_traps and self._untrapped_probability(moment) * self.limit < NEGLIGIBLE:
                break
        assert moment
        penned, crushed = np.array(endings).T
        unfinished = max(0.0, moment.playing - moment.penned - moment.crushed)
        return Endings(penned, crushed, unfinished, self._likeliest_states(moment))

    def _likeliest_states(self, moment: Moment) -> np.ndarray:
        """Return the few likeliest states of a round, with at most one for each robot cell."""
        bulls = moment.here.argmax(axis=1)
        highest = moment.here[np.arange(len(bulls)), bulls]
        probabilities = np.where(moment.is_live, highest, 0.0)
        count = min(MOST_LINGERING, int((probabilities > RAREST_LINGERING).sum()))
        robots = np.argsort(-probabilities)[:count]
        return self.game.join(bulls[robots], robots)

    def _untrapped_probability(self, moment: Moment) -> float:
        """Return the probability of being in a state from which the game may yet end.

        For a policy that depends on the time, every unfinished state counts.
        """
        if self.by_round is not None:
            return moment.playing
        bulls, robots = self._may_finish
        return float(moment.here[robots, bulls] @ moment.is_live[robots])

    @cached_property
    def _may_finish(self) -> tuple[np.ndarray, np.ndarray]:
        """The bull's and the robot's cells in the states from which the game may end."""
        long_run = self.long_run()
        return self.game.split(long_run.states[long_run.may_finish])


def require_room(game: Game, starts: int = 1) -> None:
    """Raise `TooLargeError` unless a chain of this game, with this many starts, fits in memory."""
    needed = BYTES_PER_STATE * game.n_cells**2 + BYTES_PER_START * starts
    require_memory(needed, f"Scoring a policy over {game.n_states:,} states")


def rounds_to_pen(game: Game, starts: np.ndarray, most: int) -> int | None:
    """Return the fewest rounds in which luck and good play can pen the bull, or None if that is more than `most`."""
    require_room(game)
    table = PolicyTable.empty(game)
    marks = np.zeros((game.n_cells, game.n_cells), np.uint8)
    frontier = starts
    for rounds in range(1, most + 1):
        successors = []
        for action in range(game.n_actions):
            table = table.with_answers(game, frontier, np.full(len(frontier), action))
            indices, can_pen = new_successors(game.rules, table, frontier, marks)
            if can_pen:
                return rounds
            successors.append(indices)
        frontier = _states_in_plane_order(game, successors)
        if not len(frontier):
            break
    return None


def moves_of(game: Game, states: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Turn actions, or their probabilities, into the probability of each move, as `Chain.moves_at` gives it."""
    moves = robots_moves(game.rules, *game.split(states), game.n_actions)
    flat_indices = np.arange(len(states))[:, None] * MOVES + moves
    probabilities = as_probabilities(answers, game.n_actions)
    totals = np.bincount(flat_indices.ravel(), probabilities.ravel(), len(states) * MOVES)
    return totals.reshape(-1, MOVES)


def as_probabilities(answers: np.ndarray, n_actions: int) -> np.ndarray:
    """Return actions as one-hot rows, and rows of probabilities as they are."""
    return np.eye(n_actions)[answers] if answers.ndim == 1 else answers


def _states_in_plane_order(game: Game, flat_indices: list[np.ndarray]) -> np.ndarray:
    """Turn flat indices of a [robot, bull] table into state numbers, in the order of the table's memory."""
    robots, bulls = np.divmod(np.sort(np.concatenate(flat_indices)), game.n_cells)
    return game.join(bulls, robots)


def _concatenate_batches(game: Game, batches: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Join pairs of states and answers. If any answers are probabilities, all of them become so."""
    states = [batch_states for batch_states, _ in batches]
    answers = [batch_answers for _, batch_answers in batches]
    if any(batch.ndim != 1 for batch in answers):
        answers = [as_probabilities(batch, game.n_actions) for batch in answers]
    return np.concatenate(states), np.concatenate(answers)
