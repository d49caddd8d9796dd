"""The Markov chain that a policy makes of a game, over the states that it can reach."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rodeo_env.core import Game
from rodeo_env.evaluation import policy_table as t
from rodeo_env.evaluation.policy_table import PolicyTable
from rodeo_env.rules import PLAYING, robots_moves
from rodeo_env.solver import Progress, Sweeper, build_layout
from rodeo_env.utils import require_memory, whole_number

if TYPE_CHECKING:
    from rodeo_env.evaluation.long_run import LongRun
    from rodeo_env.markov import Effort

BYTES_PER_STATE = 19  # the moves, the search's marks and two tables of probabilities
BYTES_PER_START = 64
STATES_PER_QUESTION = 2**16
LONGEST_TIMED_LIMIT = 100_000
NEGLIGIBLE = 1e-14  # rounds: all the probability that is dropped to save work changes a mean by less than this
FIRST_LOOK_FOR_TRAPS = 4096
ROUNDS_SAMPLED = 1000
MOST_LINGERING, RAREST_LINGERING = 3, 1e-10

# For state numbers and the rounds left, the game's own actions or their probabilities.
Decide = Callable[[np.ndarray, int | None], np.ndarray]


class Moment(NamedTuple):
    """One round. `here` is the probability of each [robot, bull] as it begins, in the planes that are live."""

    here: np.ndarray
    is_live: np.ndarray
    table: PolicyTable
    playing: float  # the probability that the round is played
    penned: float
    crushed: float


class Endings(NamedTuple):
    """The probability of each ending in rounds 1, 2, …, as far as any is left, and that of none within the limit."""

    penned: np.ndarray
    crushed: np.ndarray
    unfinished: float
    lingering: np.ndarray  # the likeliest states in the last round, if they are likely enough to matter


@dataclass(frozen=True, eq=False)
class Chain:
    """A policy's answers, from which every exact figure follows. It holds on to neither the policy nor the env."""

    game: Game
    starts: np.ndarray  # equally likely
    limit: int | None
    table: PolicyTable
    by_round: list[tuple[np.ndarray, np.ndarray]] | None = None  # states and answers, if they depend on the time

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
        """Ask about each state that the policy can reach from `starts`, or from `everywhere` if given."""
        require_room(game, len(starts if everywhere is None else everywhere))
        table, marks = PolicyTable.empty(game), np.zeros((game.n_cells, game.n_cells), np.uint8)
        frontier, asked = starts if everywhere is None else everywhere, 0
        by_round: list[tuple[np.ndarray, np.ndarray]] = []
        marks[game.split(frontier)[::-1]] = t.LISTED
        for done in count():
            if not len(frontier) or (is_timed and done == limit):
                break
            if is_timed:
                marks[:] = 0
                whole_number("for a policy that depends on the time, limit", limit, 1, LONGEST_TIMED_LIMIT)
            onward, answers = [], []
            for at in range(0, len(frontier), STATES_PER_QUESTION):
                states = frontier[at : at + STATES_PER_QUESTION]
                answer = decide(states, limit - done if is_timed and limit else None)
                table = table.with_answers(game, states, answer)
                onward.append(t.new_successors(game.rules, table, states, marks)[0])
                if is_timed:
                    answers.append((states, answer))
                asked += len(states)
                if progress:
                    progress("asking the policy", asked / game.n_states)
            if is_timed:
                by_round.append(_joined(game, answers))
                require_memory(sum(part.nbytes for part in by_round[-1]) * 64, "A policy that depends on the time")
            frontier = _in_plane_order(game, onward)
        return cls(game, starts, limit, table, by_round if is_timed else None)

    @classmethod
    def of_actions(
        cls, game: Game, actions: np.ndarray, starts: np.ndarray, progress: Progress | None = None
    ) -> "Chain":
        return cls.explore(game, lambda states, _: actions[states].astype(np.int64), starts, progress=progress)

    @property
    def is_stochastic(self) -> bool:
        """Whether the policy gave several actions a chance in any state."""
        return bool(len(self.table.weights))

    def states(self) -> np.ndarray:
        """The numbers of the states that the policy was asked about."""
        bulls, robots = np.nonzero(self.table.moves.T != t.NO_MOVE)
        return self.game.join(np.ascontiguousarray(bulls), np.ascontiguousarray(robots))

    def tables(self, backwards: bool = False) -> Iterator[PolicyTable]:
        """The table of each round. Each is valid until the next is taken."""
        if self.by_round is None:
            while True:
                yield self.table
        table = PolicyTable.empty(self.game)
        for states, answers in self.by_round[:: -1 if backwards else 1]:
            table = table.with_answers(self.game, states, answers)
            yield table

    def moments(self, negligible: float = 0.0, progress: Progress | None = None, stage: str = "") -> Iterator[Moment]:
        """Rounds 1, 2, …, whatever the limit. A plane that holds no more than `negligible` is dropped."""
        game, n_cells = self.game, self.game.n_cells
        require_memory(16 * n_cells**2, f"Scoring a policy over {game.n_states:,} states")
        layout, sweeper = build_layout(game), self.sweeper(progress, stage)
        here, later, totals = np.zeros((n_cells, n_cells)), np.zeros((n_cells, n_cells)), np.zeros((n_cells, 3))
        bulls, robots = game.split(self.starts)
        here[robots, bulls] = 1 / len(self.starts)
        is_live, playing = np.isin(np.arange(n_cells), robots), 1.0
        with sweeper.threads_kept():
            for table in self.tables():
                sweeper.each_plane(t.step_forward, layout, table, here, is_live, later, totals)
                onward, penned, crushed = totals.sum(axis=0).tolist()
                yield Moment(here, is_live, table, playing, penned, crushed)
                here, later, is_live, playing = later, here, totals[:, PLAYING] > negligible, onward
                if not onward:
                    return

    def moments_within(self, limit: int, progress: Progress | None = None) -> Iterator[Moment]:
        """The rounds up to a limit, or until the chance of playing on is too small to change any figure."""
        negligible = NEGLIGIBLE / (self.game.n_cells * min(limit, FIRST_LOOK_FOR_TRAPS) * (limit + 1000))
        return (moment for _, moment in zip(range(limit), self.moments(negligible, progress, "scoring"), strict=False))

    def endings(self, progress: Progress | None = None) -> Endings:
        if "_endings" not in vars(self):
            vars(self)["_endings"] = self._follow_to_limit(progress)
        return vars(self)["_endings"]

    def moves_at(self, states: np.ndarray, rounds_done: np.ndarray) -> np.ndarray:
        """The probability of each move, the stay included."""
        if self.by_round is None:
            return self.table.rows(self.game, states)
        rows = np.zeros((len(states), t.MOVES))
        for done, table in zip(range(rounds_done.max() + 1), self.tables(), strict=False):
            rows[rounds_done == done] = table.rows(self.game, states[rounds_done == done])
        return rows

    def sample_visits(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """States, and the rounds done before each, drawn as often as play meets them in its first rounds."""
        limit = min(self.limit or ROUNDS_SAMPLED, ROUNDS_SAMPLED)
        playing = np.array([moment.playing for moment in self.moments_within(limit)])
        counts, states = rng.multinomial(count, playing / playing.sum()), []
        for moment, drawn in zip(self.moments_within(limit), counts, strict=True):
            chances = np.where(moment.is_live[:, None], moment.here, 0.0).ravel().cumsum()
            places = chances.searchsorted(rng.random(drawn) * chances[-1], "right").clip(max=len(chances) - 1)
            robots, bulls = np.divmod(places, self.game.n_cells)
            states.append(self.game.join(bulls, robots))
        return np.concatenate(states), np.arange(len(counts)).repeat(counts)

    def lasting_luck(self) -> Callable[[int, int, int, float], float]:
        """From the two cells, an action and a draw: a draw that lets the episode last for ever, if any does."""
        lasting, rules = t.lasting_states(self.game.rules, self.table, self.states()), tuple(self.game.rules)
        return lambda bull, robot, action, draw: t.lasting_draw(bull, robot, action, draw, lasting, *rules)

    def _follow_to_limit(self, progress: Progress | None) -> Endings:
        assert self.limit
        endings, last = [], None
        for done, last in enumerate(self.moments_within(self.limit, progress), 1):
            endings.append((last.penned, last.crushed))
            if done % FIRST_LOOK_FOR_TRAPS == 0 and self._untrapped(last) * self.limit < NEGLIGIBLE:
                break
        assert last
        penned, crushed = np.array(endings).T
        bulls = last.here.argmax(axis=1)
        chances = np.where(last.is_live, last.here[np.arange(len(bulls)), bulls], 0.0)
        robots = np.argsort(-chances)[: min(MOST_LINGERING, int((chances > RAREST_LINGERING).sum()))]
        unfinished = max(0.0, last.playing - last.penned - last.crushed)
        return Endings(penned, crushed, unfinished, self.game.join(bulls[robots], robots))

    def sweeper(self, progress: Progress | None = None, stage: str = "") -> Sweeper:
        return Sweeper(self.game, progress=progress, stage=stage, work=4 if len(self.table.weights) else 1)

    def long_run(self, effort: "Effort | None" = None) -> "LongRun":
        from rodeo_env.evaluation.long_run import LongRun  # late, since it loads scipy

        return LongRun(self.game, self.table, self.states(), self.starts, effort)

    def _untrapped(self, moment: Moment) -> float:
        """The probability of the states from which the game may yet end."""
        if self.by_round is not None:
            return moment.playing
        bulls, robots = self._may_finish
        return float(moment.here[robots, bulls] @ moment.is_live[robots])

    @cached_property
    def _may_finish(self) -> tuple[np.ndarray, np.ndarray]:
        long_run = self.long_run()
        return self.game.split(long_run.states[long_run.may_finish])


def require_room(game: Game, starts: int = 1) -> None:
    require_memory(
        BYTES_PER_STATE * game.n_cells**2 + BYTES_PER_START * starts, f"Scoring a policy over {game.n_states:,} states"
    )


def rounds_to_pen(game: Game, starts: np.ndarray, most: int) -> int | None:
    """The fewest rounds in which luck and good play can pen the bull, or None if that is more than `most`."""
    require_room(game)
    table, marks, frontier = PolicyTable.empty(game), np.zeros((game.n_cells, game.n_cells), np.uint8), starts
    for rounds in range(1, most + 1):
        onward = []
        for action in range(game.n_actions):
            table = table.with_answers(game, frontier, np.full(len(frontier), action))
            states, pens = t.new_successors(game.rules, table, frontier, marks)
            if pens:
                return rounds
            onward.append(states)
        if not len(frontier := _in_plane_order(game, onward)):
            break
    return None


def moves_of(game: Game, states: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """What `Chain.moves_at` would give for these actions, or their probabilities."""
    moves = robots_moves(game.rules, *game.split(states), game.n_actions)
    rows = np.arange(len(states))[:, None] * t.MOVES + moves
    weights = as_probabilities(answers, game.n_actions)
    return np.bincount(rows.ravel(), weights.ravel(), len(states) * t.MOVES).reshape(-1, t.MOVES)


def as_probabilities(answers: np.ndarray, n_actions: int) -> np.ndarray:
    return np.eye(n_actions)[answers] if answers.ndim == 1 else answers


def _in_plane_order(game: Game, places: list[np.ndarray]) -> np.ndarray:
    """State numbers for places in a table, in the order of its memory."""
    robots, bulls = np.divmod(np.sort(np.concatenate(places)), game.n_cells)
    return game.join(bulls, robots)


def _joined(game: Game, parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    is_sure = all(answers.ndim == 1 for _, answers in parts)
    answers = [answers if is_sure else as_probabilities(answers, game.n_actions) for _, answers in parts]
    return np.concatenate([states for states, _ in parts]), np.concatenate(answers)
