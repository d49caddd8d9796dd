"""Score any agent by playing it, with the bull's luck taken out.

Let V be the least expected cost from a state with the rounds that are left. Whatever the agent remembers, V after
the bull's move has a known mean, given the robot's move. So each round's surprise in V has the mean zero, and taking
the surprises off an episode's cost leaves its mean as it was. What is left is the optimum plus the agent's regrets,
which varies far less.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from rodeo_env import rules as r
from rodeo_env.core import Game
from rodeo_env.envs import Stack, before_reset, borrowed, each_part, make_observer, saved_state
from rodeo_env.evaluation.caller import drawn
from rodeo_env.evaluation.chain import rounds_to_pen
from rodeo_env.evaluation.env_adapter import LiveView
from rodeo_env.evaluation.limits import time_limit
from rodeo_env.evaluation.losses import LONGEST_LIMIT
from rodeo_env.evaluation.normalisers import last_normaliser
from rodeo_env.evaluation.policy_adapter import Policy, adapt, model_of, resetter
from rodeo_env.evaluation.report import ROUNDING, score_rows
from rodeo_env.evaluation.session import BATCH_SIZES, FROM_ENV, as_options, checked_limit, require_fair_limit
from rodeo_env.solver import horizon_optimum
from rodeo_env.utils import InputError, flag, html_table, percent, whole_number

MOST_EPISODES = 10**6
RESAMPLES = 2000


@dataclass(frozen=True)
class Simulation:
    """A score from sampled episodes.

    Attributes:
        gap: The estimate of `expected_return / best_return − 1`; NaN where no policy can pen the bull in time.
        standard_error: That of the gap.
        interval: The gap's 95% interval, as `(low, high)`. It allows for a rare disaster that no episode showed.
        expected_return: The estimate of the mean return under the limit, in the game's own rewards.
        best_return: The best mean return of any policy, from the starts that the episodes had.
        capped_rounds: The plain mean of the rounds, where an episode that does not pen the bull counts as the limit.
        pen_rate: The share of the episodes that penned the bull.
        crush_rate: The share that ended in a crush.
        episodes: How many were played.
        limit: The time limit.
        penned_in_round: Entry t is the share of the episodes that penned the bull in round t.
    """

    gap: float
    standard_error: float
    interval: tuple[float, float]
    expected_return: float
    best_return: float
    capped_rounds: float
    pen_rate: float
    crush_rate: float
    episodes: int
    limit: int
    penned_in_round: tuple[float, ...] = field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        """Every figure by its name, apart from `penned_in_round`."""
        return {name: value for name, value in asdict(self).items() if name != "penned_in_round"}

    def _repr_html_(self) -> str:
        low, high = map(percent, self.interval)
        rows = [
            [f"{self.episodes:,} episodes, of at most {self.limit:,} rounds", ""],
            ["gap", f"≈ {percent(self.gap)}"],
            ["its 95% interval", f"{low} to {high}"],
            *score_rows(self)[1:],
        ]
        return html_table(rows)


@dataclass
class Episode:
    game: Game
    start: int
    steps: list[tuple[int, ...]] = field(default_factory=list)  # the rounds done before it, then a logged round
    rounds: int = 0
    outcome: int = r.PLAYING


def simulate(
    env: Any,
    agent: Any,
    episodes: int = 1000,
    seed: int = 0,
    *,
    start: Any = None,
    limit: Any = FROM_ENV,
    deterministic: bool = True,
    progress: Callable[[int], None] | None = None,
) -> Simulation:
    """Score any agent by playing episodes on the env, through all of its wrappers, with the bull's luck taken out.

    Normalisers are frozen. The random generators, and an env in this process, are left as they were.

    Args:
        env: A Rodeo env, single or vector, or a `Game`.
        agent: Any policy that `evaluate` takes, or one that has memory or samples. A state that its `predict`
            returns is passed back to it, and its `reset()`, if it has one, is called as each episode begins.
        episodes: How many to play.
        seed: It seeds the env, and the random generators that the agent and the wrappers draw from.
        start: As for `evaluate`. It needs an env of one game, in this process.
        limit: A time limit in place of the env's. Where there is none, `time_limit(game)` is used.
        deterministic: Passed to a policy that takes it.
        progress: Called now and then with the number of episodes played.

    Returns:
        The gap with its standard error and interval, and the other figures.

    Raises:
        ValueError: An argument is wrong, or the env is easier than the game, so that the agent beats the optimum.
        NotExactError: A model has lost its normaliser.
        TooLargeError: The game's optimum cannot fit in memory.
    """
    count = whole_number("episodes", episodes, 2, MOST_EPISODES)
    return _score(*play_episodes(env, agent, count, seed, start, limit, deterministic, progress))


def play_episodes(
    env: Any,
    agent: Any,
    count: int,
    seed: int,
    start: Any,
    limit: Any,
    deterministic: bool,
    progress: Callable[[int], None] | None = None,
) -> tuple[list[Episode], int]:
    """The episodes that `simulate` scores, and their time limit."""
    seed, stack, model = whole_number("seed", seed), Stack(env), model_of(agent)
    setup = stack.setup
    game = setup.observer.game
    if start is not None and (setup.level_set or stack.is_remote):
        raise InputError("start cannot be given for a set of levels, or for envs in other processes")
    starts = setup.starts.choose(as_options(game, start))
    if limit is FROM_ENV:
        require_fair_limit(stack, game, starts)
    limit = checked_limit(stack.limit if limit is FROM_ENV else limit)
    if limit is None and setup.level_set:
        raise InputError("simulating a set of levels needs a time limit; pass limit=")
    limit = whole_number("to simulate, limit", limit or time_limit(game), 1, LONGEST_LIMIT)
    policy = adapt(model, game, stack.action_space, limit, flag("deterministic", deterministic), may_sample=True)
    horizon_optimum(game, limit)  # refused now if it cannot fit
    env_seed, agent_seed, own_seed = np.random.SeedSequence(seed).spawn(3)
    with borrowed(stack, limit, model) as saved:
        saved.seed(agent_seed)
        for base in stack.bases if start is not None else ():
            base.starts = copy.copy(setup.starts)
            base.starts.states = starts
        player = _Player(stack, policy, model, limit, np.random.default_rng(own_seed))
        played = []
        for episode in player.episodes(count, int(env_seed.generate_state(1)[0] >> 1)):
            played.append(episode)
            if progress:
                progress(len(played))
    return played, limit


class _Player:
    """All members begin together and are played to their end, so that short episodes are not favoured."""

    def __init__(self, stack: Stack, policy: Policy, model: Any, limit: int, rng: np.random.Generator) -> None:
        self._stack, self._policy, self._model, self._limit, self._rng = stack, policy, model, limit, rng
        self._normalise = last_normaliser(stack, model) or (lambda observations: observations)
        self._is_bare = not stack.active() and not stack.is_remote and not stack.normalisers()[0]
        self._observer = cache(partial(make_observer, kind=stack.setup.observer.kind))

    def episodes(self, count: int, seed: int | None) -> Iterator[Episode]:
        stack, caller, reset = self._stack, self._policy.caller, resetter(self._model, strict=True)
        while count:
            observations = stack.reset(seed)
            if reset:
                reset()
            if caller and seed is not None:
                self._learn_how_to_call(observations)
            if caller:
                caller.forget()
            # What takes one observation at a time may remember, and must not be shown several members in turn.
            self._width = 1 if caller and caller.takes_batches is False else stack.size
            wave = [Episode(*position) for position in stack.positions()[: min(count, self._width)]]
            count, seed = count - len(wave), None
            playing = dict(enumerate(wave))
            while playing:
                step = stack.step(self._actions(observations, next(iter(playing.values())).rounds))
                observations = step.observations
                for number, episode in list(playing.items()):
                    self._note(episode, before_reset(step.logs[number]))
                    if step.terminated[number] and episode.outcome == r.PLAYING and episode.rounds <= self._limit:
                        game, state = stack.positions()[number]  # something else than a round has ended it
                        episode.outcome = r.outcome(game.rules, *r.state_cells(game.n_cells, state))
                    is_over = episode.outcome != r.PLAYING or episode.rounds >= self._limit
                    if is_over or step.terminated[number] or step.truncated[number]:
                        del playing[number]
            yield from wave

    def _learn_how_to_call(self, observations: Any) -> None:
        """Try a batch that cannot be mistaken for one observation, and then undo what the agent remembers of it."""
        caller = self._policy.caller
        assert caller
        caller.carries_memory = True
        rows, saved = np.zeros(BATCH_SIZES[0], int), saved_state(None, self._model)
        masks = self._stack.masks()[rows] if caller.wants_masks else None
        try:
            caller(self._normalise(each_part(lambda part: part[rows], observations)), masks, self._limit, True)
        except Exception:  # it may need a batch of the env's own size; if not, the error comes again at once
            caller.takes_batches = None
        saved.restore(everything=True)

    def _actions(self, observations: Any, rounds_done: int) -> np.ndarray:
        stack, caller, rounds_left = self._stack, self._policy.caller, self._limit - rounds_done
        observations = self._normalise(observations)
        if caller:
            masks = stack.masks()[: self._width] if caller.wants_masks else None
            answers = caller(
                each_part(lambda part: part[: self._width], observations), masks, rounds_left, not rounds_done
            )
            return np.resize(chosen := drawn(answers, stack.action_space, self._rng), (stack.size, *chosen.shape[1:]))
        positions, members = stack.positions(), defaultdict(list)
        for number, (game, _) in enumerate(positions):
            members[game].append(number)
        actions = np.zeros(stack.size, np.int64)
        for game, rows in members.items():
            shown = each_part(lambda part, rows=rows: part[rows], observations)
            view = LiveView(self._observer(game), self._is_bare, shown)
            # A member whose episode is over is stepped all the same, and a crush has no row in a table.
            states = np.array(
                [game.start if game.is_finished(positions[row][1]) else positions[row][1] for row in rows]
            )
            actions[rows] = drawn(self._policy.answer(view, states, rounds_left), stack.action_space, self._rng)
        return actions

    def _note(self, episode: Episode, rounds: list[tuple[int, int, int, int]]) -> None:
        rules = episode.game.rules
        episode.rounds += not rounds  # a step that plays no round still costs one
        for bull, robot, action, reply in rounds:
            if episode.outcome == r.PLAYING and episode.rounds < self._limit:
                moved = r.robot_step(rules, bull, robot, action)
                episode.steps.append((episode.rounds, bull, moved, reply))
                episode.rounds, episode.outcome = episode.rounds + 1, r.outcome(rules, reply, moved)


def _score(episodes: list[Episode], limit: int) -> Simulation:
    rounds, outcomes = np.array([(episode.rounds, episode.outcome) for episode in episodes]).T
    penned, crushed = outcomes == r.PENNED, outcomes == r.CRUSHED
    costs = np.where(penned | crushed, rounds, limit) + r.CRUSH_COST * crushed
    best, by_game, can_pen = np.empty(len(episodes)), defaultdict(list), bool(penned.any())
    luck, variance, largest = np.empty(len(episodes)), 0.0, 0.0
    for number, episode in enumerate(episodes):
        by_game[episode.game].append(number)
    for game, numbers in by_game.items():
        starts = np.array([episodes[number].start for number in numbers])
        best[numbers] = horizon_optimum(game, limit).costs(starts, limit).min(axis=1)
        luck[numbers], own_variance, own_largest = _luck(game, limit, [episodes[number] for number in numbers])
        variance, largest = variance + own_variance, max(largest, own_largest)
        can_pen = can_pen or rounds_to_pen(game, np.unique(starts), limit) is not None

    # By Freedman's inequality, fair luck adds up to more than this less than once in a million times. It is not fair
    # where the agent foresees the bull's draws, or a wrapper repeats them, and then it must stay in.
    if abs(luck.sum()) <= math.sqrt(30 * variance) + 10 * largest + 1e-6:
        costs = costs - luck
    excess, count = costs - best, len(episodes)
    gap = float(excess.mean() / best.mean())
    error = float((excess - gap * best).std(ddof=1) / best.mean() / math.sqrt(count))
    worst = limit + r.CRUSH_COST * any(game.lethal for game in by_game) - best.min()
    low, high = _interval(excess, best, worst)
    if gap < -ROUNDING - 4 * error:
        raise InputError(
            f"the agent's return of {-costs.mean():.4g} beats the game's optimum of {-best.mean():.4g}, so the "
            "agent foresees the bull's moves, or this env's wrappers make the game easier; a gap would mean nothing"
        )
    if not can_pen:
        gap = error = low = high = math.nan
    return Simulation(
        gap=0.0 if abs(gap) < 1e-12 else gap,
        standard_error=error,
        interval=(low, high),
        expected_return=float(-costs.mean()),
        best_return=float(-best.mean()),
        capped_rounds=float(np.where(penned, rounds, limit).mean()),
        pen_rate=float(penned.mean()),
        crush_rate=float(crushed.mean()),
        episodes=count,
        limit=limit,
        penned_in_round=tuple((np.bincount(rounds[penned], minlength=limit + 1) / count).tolist()),
    )


def _luck(game: Game, limit: int, episodes: list[Episode]) -> tuple[np.ndarray, float, float]:
    """For each episode, how much more the bull's moves turned out to cost than their means.

    Also the variance that the rules give to the sum of it all, and the largest surprise that was possible.
    """
    best, luck, variance, largest = horizon_optimum(game, limit), np.zeros(len(episodes)), 0.0, 0.0
    steps = np.array([(number, *step) for number, episode in enumerate(episodes) for step in episode.steps], np.int64)
    steps = steps.reshape(-1, 5)[np.argsort(steps.reshape(-1, 5)[:, 1], kind="stable")]
    for group in np.split(steps, np.flatnonzero(np.diff(steps[:, 1])) + 1) if len(steps) else ():
        numbers, _, bulls, robots, replies = np.ascontiguousarray(group.T)
        rounds_left = limit - int(group[0, 1])
        means = best.table(rounds_left)[robots, bulls]
        probabilities = r.reply_probabilities(game.rules, bulls, robots)
        rows, moves = np.nonzero(probabilities)
        onward = game.rules.cells["next"][bulls[rows], moves].astype(np.int64)
        costs = best.costs(game.join(onward, robots[rows]), rounds_left - 1).min(axis=1)
        surprises = costs + r.CRUSH_COST * (onward == robots[rows]) - means[rows]
        luck[numbers] += np.bincount(rows, surprises * (onward == replies[rows]), len(group))
        variance += float(probabilities[rows, moves] @ surprises**2)
        largest = max(largest, float(np.abs(surprises).max()))
    return luck, variance, largest


def _interval(excess: np.ndarray, best: np.ndarray, worst: float) -> tuple[float, float]:
    """Gaffke's interval for a bounded mean: a Bayesian bootstrap with one more episode, at the bound on that side.

    A normal interval would be far too narrow where a rare disaster makes up much of the gap and did not occur.
    """
    rng, lows, highs = np.random.default_rng(0), [], []
    bounds = min(0.0, excess.min()), max(worst, excess.max())
    rows = max(1, min(RESAMPLES, 2**22 // len(excess)))
    for _ in range(0, RESAMPLES, rows):
        weights, extra = rng.standard_exponential((rows, len(excess))), rng.standard_exponential(rows)
        above, below = weights @ excess, weights @ best + extra * best.mean()
        lows.append((above + extra * bounds[0]) / below)
        highs.append((above + extra * bounds[1]) / below)
    return float(np.percentile(np.concatenate(lows), 2.5)), float(np.percentile(np.concatenate(highs), 97.5))
