"""Follow a policy through a user's env, and build its chain."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from rodeo_env.core import Game, game_of, unfinished_states
from rodeo_env.envs import LONGEST_REPLAY, Probe, Stack, borrowed, each_part
from rodeo_env.evaluation.caller import WAY_OUT, drawn
from rodeo_env.evaluation.chain import Chain, require_room
from rodeo_env.evaluation.env_adapter import EnvView, LiveView
from rodeo_env.evaluation.normalisers import last_normaliser
from rodeo_env.evaluation.policy_adapter import NUMBERS_PER_BATCH, Policy, adapt, is_stock, model_of, resetter
from rodeo_env.evaluation.policy_check import CALLS, require_same_in_play, require_same_live, sampling_error
from rodeo_env.solver import MAX_HORIZON, Progress, cached_solution
from rodeo_env.utils import InputError, NotExactError, SavedState, flag, whole_number

BATCH_SIZES = (32, 512, 8192)  # few, since a jitted policy compiles once for each
FEWER_FOR_STOCK = 7  # Stable-Baselines3's own models draw only from generators that we watch
PLACES_TRIED = 24
LEVELS_REPLAYED = 8
SHORTEST_INHERITED_LIMIT = 2  # times T*


class _FromEnv:
    def __repr__(self) -> str:
        return "the env's"


FROM_ENV: Any = _FromEnv()


class Session:
    """A policy and a borrowed env, for as long as the policy is being asked."""

    def __init__(self, stack: Stack, saved: SavedState | None, policy: Policy, model: Any, limit: int | None) -> None:
        self.stack, self.policy, self.limit, self._saved, self._model = stack, policy, limit, saved, model
        self._normalise = last_normaliser(stack, model) if saved else None
        numbers = int(np.prod(stack.observation_space.shape or (1,)))
        self._sizes = [size for size in BATCH_SIZES if size * numbers <= NUMBERS_PER_BATCH] or [2]
        self._may_peek = bool(saved and policy.caller and any(map(saved.is_watched, stack.layers)))
        if policy.caller and (reset := resetter(model)):
            reset()
        self.wants_masks = bool(policy.caller and policy.caller.wants_masks)

    def view(self, game: Game, level: int | None = None, any_start: bool = False) -> EnvView:
        self._probe = Probe(self.stack, self._saved, game, level, any_start) if self._saved else None
        if self._probe:
            self._probe.begin(np.full(self.stack.size, game.start))
        return EnvView(self.stack, game, self._probe, self._normalise)

    def answer(self, view: EnvView, states: np.ndarray, rounds_left: int | None) -> np.ndarray:
        """The policy's own answers. A function is given batches of a few fixed sizes, filled up with repeats."""
        caller, parts, first = self.policy.caller, [], 0
        while first < len(states):
            size = next((size for size in self._sizes if 4 * size >= len(states) - first), self._sizes[-1])
            size = size if caller else self._sizes[-1]
            batch = states[first : first + size]
            if caller:
                padded = batch if caller.takes_batches is False else np.resize(batch, size)
                caller.place = self._placer(padded)
                parts.append(self._without_draws(view, padded, rounds_left)[: len(batch)])
            else:
                parts.append(self.policy.answer(view, batch, rounds_left))
            first += size
        return self._joined(parts)

    def explore(
        self,
        view: EnvView,
        starts: np.ndarray,
        calls: int = CALLS,
        *,
        everywhere: bool = False,
        hear: Callable[[np.ndarray, np.ndarray], None] | None = None,
        progress: Progress | None = None,
    ) -> Chain:
        """The chain. Unless `calls` is 0, the wrappers and the policy are replayed and held to it.

        `hear` is told the states and the policy's own answers; for a policy of the time, those of the first round.
        """
        probe, view.remembers = self._probe if calls else None, self.policy.is_timed
        if probe and self.stack.active():
            probe.check(starts, self.limit, self.wants_masks)
        if probe and self._may_peek and self.stack.is_single:
            self._notice_peeking(probe, view, starts[:1])

        def decide(states: np.ndarray, rounds_left: int | None) -> np.ndarray:
            answers = self.answer(view, states, rounds_left)
            if hear and rounds_left in (None, self.limit):
                hear(states, answers)
            return view.bare_answers(states, answers)

        chain = Chain.explore(
            view.game,
            decide,
            starts,
            self.limit,
            is_timed=self.policy.is_timed,
            everywhere=unfinished_states(view.game) if everywhere else None,
            progress=progress,
        )
        if calls and self.policy.caller:
            self._replay_policy(view, chain, calls // FEWER_FOR_STOCK if is_stock(self._model) else calls)
        if probe and (self.stack.active() or self._may_peek):
            self._replay_live(probe, view, chain)
        return chain

    def answer_at(self, view: EnvView, state: int, rounds_left: int | None) -> np.ndarray:
        """The policy's answer for one state, with the env put there in case the policy looks at it."""
        states = np.array([state])
        self._placer(states)(0)
        return self.answer(view, states, rounds_left)[0]

    def _placer(self, states: np.ndarray) -> Callable[[int], Any]:
        """What puts the env in the state that is being asked about, for a policy that may look at the env itself."""
        probe = self._probe
        if probe and self._may_peek and self.stack.is_single:
            return lambda row: probe.begin(states[row : row + 1])
        return lambda row: None

    def _notice_peeking(self, probe: Probe, view: EnvView, start: np.ndarray) -> None:
        """A policy whose answer changes with the env, though its observation does not, is asked one state at a time."""
        caller, rounds_left, game = self.policy.caller, self.limit if self.policy.is_timed else None, view.game
        assert caller
        first, shown = self.answer(view, start, rounds_left), view.show(start, self.wants_masks)
        caller.place = lambda row: None
        for state in np.linspace(0, game.n_states - 1, PLACES_TRIED).astype(int) if caller.takes_batches else ():
            if not game.is_finished(state):
                probe.begin(np.array([state]))
                if not np.allclose(caller.in_turn(*shown, [rounds_left], [False], None), first, atol=1e-4):
                    caller.prefer_single(*shown, rounds_left)
                    return

    def _without_draws(self, view: EnvView, states: np.ndarray, rounds_left: int | None) -> np.ndarray:
        assert self._saved
        for _ in range(3):  # another thread, or an import inside the policy, may draw now and then
            before = self._saved.draws()
            answers = self.policy.answer(view, states, rounds_left)
            if self._saved.draws() == before:
                return answers
        raise sampling_error("the policy samples, since calling it moves a random generator")

    def _replay_policy(self, view: EnvView, chain: Chain, calls: int) -> None:
        caller, limit = self.policy.caller, self.limit or 0
        assert caller and self._probe

        def in_turn(states: np.ndarray, done: np.ndarray) -> np.ndarray:
            shown = view.show(states, self.wants_masks)
            caller.place = self._placer(states)
            answers = caller.in_turn(*shown, (limit - done).tolist(), (done == 0).tolist(), resetter(self._model))
            return view.bare_answers(states, answers)

        def together(states: np.ndarray, done: np.ndarray) -> np.ndarray:
            groups = (
                [np.flatnonzero(done == rounds) for rounds in np.unique(done)] if caller.is_timed else [slice(None)]
            )
            parts = [
                self.answer(view, states[rows], limit - int(done[rows][0]) if caller.is_timed else None)
                for rows in groups
            ]
            order = np.argsort(np.concatenate([np.arange(len(states))[rows] for rows in groups]))
            return view.bare_answers(states, self._joined(parts)[order])

        require_same_in_play(chain, in_turn, together, bool(caller.takes_batches), calls)

    def _replay_live(self, probe: Probe, view: EnvView, chain: Chain) -> None:
        """Play the policy on the env itself, since memory in a wrapper may show only in good play."""
        rng, space, reset, answers = np.random.default_rng(0), self.stack.action_space, resetter(self._model), []

        def choose(states: np.ndarray, observations: Any, masks: Any, done: int, playing: np.ndarray) -> np.ndarray:
            rounds_left = self.limit - done if self.limit and self.policy.is_timed else None
            live = LiveView(view.observer, view.is_bare, view.normalised(each_part(np.array, observations)), masks)
            if reset and not done:
                reset()
            answer = self.policy.answer(live, states, rounds_left)
            answers.append(answer[playing])
            return drawn(answer, space, rng)

        if self.policy.caller:
            self.policy.caller.place = lambda row: None
        rounds = min(self.limit or LONGEST_REPLAY, LONGEST_REPLAY)
        replay = probe.replay(chain.starts, choose, rounds, self.limit, self.wants_masks)
        probe.require_foretold(replay)
        require_same_live(
            chain, replay.states, replay.rounds_done, view.bare_answers(replay.states, self._joined(answers))
        )

    def _joined(self, parts: list[np.ndarray]) -> np.ndarray:
        if len({part.ndim for part in parts}) > 1:
            space: Any = self.stack.action_space
            parts = [np.eye(space.n)[part - space.start] if part.ndim == 1 else part for part in parts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


@contextmanager
def session(env: Any, policy: Any, limit: Any, deterministic: bool) -> Iterator[Session]:
    stack = Stack(env)
    if stack.is_remote:
        raise NotExactError(
            f"the members of {type(env.unwrapped).__name__} are in other processes, where they cannot be probed; "
            f"pass one such member, made in this process, or else {WAY_OUT}"
        )
    limit = stack.limit if limit is FROM_ENV else limit
    limit, model = checked_limit(limit), model_of(policy)
    adapted = adapt(model, stack.setup.observer.game, stack.action_space, limit, flag("deterministic", deterministic))
    with ExitStack() as borrowing:
        is_touched = adapted.caller or stack.active()
        saved = (
            borrowing.enter_context(borrowed(stack, limit, model if adapted.caller else None)) if is_touched else None
        )
        yield Session(stack, saved, adapted, model, limit)


def follow_levels(
    env: Any,
    policy: Any,
    *,
    start: Any = None,
    limit: Any = FROM_ENV,
    deterministic: bool = True,
    progress: Progress | None = None,
    one_game: bool = False,
) -> dict[int | None, Chain]:
    """The policy's chain on each level of a set, or under the key None for an env of one game."""
    with session(env, policy, limit, deterministic) as asking:
        setup, chains = asking.stack.setup, {}
        if setup.level_set and one_game:
            game_of(env)  # which refuses it
        if setup.level_set and start is not None:
            raise InputError("start cannot be given for a set of levels")
        levels: Any = setup.level_set.finite_numbers() if setup.level_set else [None]
        replayed = min(len(levels), LEVELS_REPLAYED)
        for number, level in enumerate(levels):
            game = setup.level_set.game_at(level) if setup.level_set else setup.observer.game
            starts = np.array([game.start]) if setup.level_set else setup.starts.choose(as_options(game, start))
            require_room(game)
            if limit is FROM_ENV:
                require_fair_limit(asking.stack, game, starts, progress)
            calls = math.ceil(CALLS / replayed) if number < replayed else 0
            within = None if setup.level_set else progress
            chains[level] = asking.explore(asking.view(game, level, start is not None), starts, calls, progress=within)
            if progress and setup.level_set:
                progress(f"level {number + 1:,} of {len(levels):,}", 0)
        return chains


def follow(env: Any, policy: Any, **keywords: Any) -> Chain:
    """The policy's chain on an env of one game. The keywords are `evaluate`'s."""
    return follow_levels(env, policy, one_game=True, **keywords)[None]


def checked_limit(limit: Any) -> int | None:
    if limit is None or limit == np.inf:
        return None
    if isinstance(limit, int) and limit > MAX_HORIZON:
        raise InputError(f"limit must be at most {MAX_HORIZON:,}; for no limit, pass limit=None")
    return whole_number("limit", limit, 1, MAX_HORIZON)


def require_fair_limit(stack: Stack, game: Game, starts: np.ndarray, progress: Progress | None = None) -> None:
    """Under too short a limit, a policy that never pens the bull would seem nearly as good as the best."""
    if stack.inherits_limit and stack.limit:
        t_star = float(cached_solution(game, progress).values[starts].mean())
        if stack.limit < SHORTEST_INHERITED_LIMIT * t_star < math.inf:
            raise InputError(
                f"the id's time limit of {stack.limit} is too short for {game.corral.name}, whose T* is {t_star:.1f}, "
                "and would flatter any policy; make the env with `max_episode_steps=time_limit(game)`, or pass `limit=`"
            )


def as_options(game: Game, start: Any) -> dict[str, Any] | None:
    if start is None or isinstance(start, dict):
        return start
    try:
        bull, robot = game.decode(int(start)) if isinstance(start, int | np.integer) else start
    except (TypeError, ValueError):
        raise InputError(f"start must be (bull, robot), reset options or a state number, not {start!r}") from None
    return {"bull": bull, "robot": robot}
