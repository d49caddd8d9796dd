"""From a user's env and agent to an `Actor`. What they left unsaid is found by trying, or else asked."""

import copy
import inspect
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from rodeo_env.adapters.actor import Actor
from rodeo_env.adapters.answers import ActionReader, BadAnswer
from rodeo_env.adapters.borrowed_env import BorrowedEnv, borrowed
from rodeo_env.adapters.generators import Generator, drawn_by, generators_among, global_sources, seed_all
from rodeo_env.adapters.normalisers import own_normaliser
from rodeo_env.adapters.objects import copy_of, reachable
from rodeo_env.adapters.play import play
from rodeo_env.adapters.policies import ByState, adapt, agent_of, is_table
from rodeo_env.adapters.wrapped_env import WrappedEnv
from rodeo_env.core import Game
from rodeo_env.evaluation import Episode
from rodeo_env.solver import MAX_HORIZON, Progress, cached_solution
from rodeo_env.utils import InputError, NotExactError, flag, whole_number

SHORTEST_INHERITED_LIMIT = 2  # times T*
OPENING_ROUNDS, TRIAL_ROUNDS, TRIAL_EPISODES = 10, 100, 6

Reset = bool | Callable[[], Any] | None
Subject = tuple[Any, Callable[[], Any] | None]  # an agent, and what begins its episodes


class _FromEnv:
    def __repr__(self) -> str:
        return "the env's"


FROM_ENV: Any = _FromEnv()


@dataclass(frozen=True)
class Supposed:
    """A function that may begin an episode, and is tried on a copy first, as an agent's own `reset` is."""

    function: Callable[[], Any]

    def __call__(self) -> Any:
        return self.function()


@dataclass(frozen=True)
class Calling:
    """What the user has said of how their policy is called."""

    deterministic: bool = True
    batched: bool | None = None
    reset: Reset = None

    def __post_init__(self) -> None:
        flag("deterministic", self.deterministic)
        if self.batched is not None:
            flag("batched", self.batched)
        if self.reset is not None and not callable(self.reset) and not isinstance(self.reset, bool):
            raise InputError(f"reset must be True, False or a function, not {self.reset!r:.60}")


class Session:
    """An agent on a borrowed env. With a `seed` it is to be played, and without one to be scored exactly.

    Where playing would write to the agent, by calling its `reset` unasked or by seeding its generators, a copy plays.
    """

    def __init__(self, env: BorrowedEnv, agent: Any, calling: Calling, seed: int | None, undo: ExitStack) -> None:
        self.env, self.agent, self.calling = env, agent, calling
        self._is_played, self._seeds = seed is not None, np.random.SeedSequence(seed or 0).spawn(4)
        self._normalise = own_normaliser(env, agent)
        self.first_episode: Episode | None = None  # that the agent itself played
        self.actor = self.actor_of((agent, None), True)
        if not isinstance(self.actor.policy, ByState) or not env.is_bare:
            self._rehearse(undo)
        env.width = self.actor.width

    @property
    def env_seed(self) -> int:
        return int(self._seeds[0].generate_state(1)[0] >> 1)

    def actor_of(self, subject: Subject, batched: bool) -> Actor:
        env, (agent, reset) = self.env, subject
        reader = ActionReader(env.wrapped.action_space, env.changes_actions)
        policy = adapt(agent, env, self.calling.deterministic)
        return Actor(env, policy, reader, batched, reset, self._normalise, np.random.default_rng(self._seeds[2]))

    def copy(self, subject: Any) -> Any:
        return copy_of(subject, [*self.env.parts, *global_sources()])

    def held(self, subject: Any) -> list[Any]:
        return reachable([subject], [*self.env.parts, *global_sources()])

    def _rehearse(self, undo: ExitStack) -> None:
        policy, env = self.actor.policy, self.env
        is_known = isinstance(policy, ByState) or policy.is_trusted
        shared = generators_among(global_sources())
        states, self._drawn = [each.get() for each in shared], list[Generator]()
        self._seeded = generators_among(reachable(env.wrapped.layers, [*self.held(self.agent), *global_sources()]))
        for generator in self._seeded:  # the wrappers' closures too
            undo.callback(generator.set, generator.get())
        reset, is_in_doubt = self._reset_function(is_known)
        subject: Subject = self.agent, reset
        if is_in_doubt and self.copy(subject) is None:
            raise _ask_about_reset("and it cannot be copied to try that")
        for module in _modules_in_training(self.held(self.agent)):
            for buffer in module.buffers(recurse=False):
                undo.callback(buffer.data.copy_, buffer.clone())

        def fresh(resets: bool = not is_in_doubt) -> Subject:
            agent, begin = subject if is_known else self.copy(subject) or subject
            return agent, begin if resets else None

        try:
            batched = is_known or self._takes_batches(fresh, real=None if is_in_doubt or self._is_played else subject)
        except Exception:
            if not is_in_doubt:
                raise
            is_in_doubt = False  # it cannot play without its `reset`
            batched, subject = self._takes_batches(lambda: fresh(True)), fresh(True)
        if self._is_played or is_in_doubt:
            trial = fresh(not is_in_doubt)
            own, count = self._own_generators(trial)
            drawn = drawn_by(lambda: self._rounds(trial, batched), [*shared, *own])
            self._drawn = [each for each in shared if each in drawn]
            for generator, state in zip(shared, states, strict=True):
                if generator in drawn:
                    undo.callback(generator.set, state)
            if is_in_doubt:
                self._require_harmless_reset(fresh(False), fresh(True), batched)
            if is_in_doubt or len(drawn) > len(self._drawn) or self._own_generators(trial)[1] > count:
                subject = fresh(True)
        if self._is_played:
            self._seed(subject)
        self.agent, self.actor = subject[0], self.actor_of(subject, batched)

    def _reset_function(self, is_known: bool) -> tuple[Callable[[], Any] | None, bool]:
        """What begins the agent's episodes, and whether that is only a supposition."""
        said = self.calling.reset
        if isinstance(said, Supposed):
            return said.function, True
        if callable(said) or said is False:
            return said or None, False
        method = getattr(self.agent.__self__ if inspect.ismethod(self.agent) else self.agent, "reset", None)
        if not callable(method):
            if said:
                raise InputError(
                    "reset=True needs an agent with a method `reset`; pass the function that begins an episode"
                )
            return None, False
        try:
            inspect.signature(method).bind()
        except (TypeError, ValueError):
            if said or self._is_played:
                raise _ask_about_reset("which needs arguments") from None
            return None, False
        return (method, said is None) if said or not is_known else (None, False)

    def _takes_batches(self, fresh: Callable[[], Subject], real: Subject | None = None) -> bool:
        """The meaning is what the env returns. The other form is taken only if the policy accepts nothing else."""
        as_returned, errors = not self.env.wrapped.is_single, dict[bool, Exception]()
        for batched in (as_returned, not as_returned) if self.calling.batched is None else (self.calling.batched,):
            try:
                self._rounds(real if real and not batched else fresh(), batched, OPENING_ROUNDS if real else 1)
                self.first_episode = self.env.episodes[0] if real else None
            except NotExactError:
                raise
            except Exception as error:
                errors[batched] = error
                continue
            if batched and not errors and self.calling.batched is None:
                self._require_one_reading(fresh)
            return batched
        raise self._explained(errors)

    def _require_one_reading(self, fresh: Callable[[], Subject]) -> None:
        """A vector env returns a batch, which a policy for one observation may accept and misread."""
        try:
            alone, again = (self._rounds(fresh(), False) for _ in range(2))
        except Exception:
            return
        if alone == again and alone != self._rounds(fresh(), True) == self._rounds(fresh(), True):
            raise NotExactError(
                "the policy accepts both one observation and this vector env's batch, and answers them differently",
                "pass `batched=False` if it is written for one observation, or `batched=True` if for batches",
            )

    def _require_harmless_reset(self, untouched: Subject, cleared: Subject, batched: bool) -> None:
        """If `reset` only begins an episode, an agent that is at rest plays the same after it."""
        plays = []
        for agent, reset in (untouched, cleared):
            rounds: list[Any] = []
            with suppress(Exception):  # with no `reset` between them it may fail, and both copies then fail alike
                (reset or (lambda: None))()
                self._seed((agent, None))
                for number in range(TRIAL_EPISODES):
                    rounds += self._rounds((agent, None), batched, number=number)
            plays.append(rounds)
        if plays[0] != plays[1]:
            raise _ask_about_reset("and a copy of it played differently after that was called")

    def _rounds(self, subject: Subject, batched: bool, most: int = TRIAL_ROUNDS, number: int = 0) -> list[Any]:
        """The first member's rounds in a trial episode."""
        actor = self.actor_of(subject, batched)
        self.env.width = actor.width
        for _ in islice(play(self.env, actor, number), most):
            if self.env.episodes[0].is_over:
                break
        return self.env.episodes[0].steps

    def _own_generators(self, subject: Subject) -> tuple[list[Generator], int]:
        found = [] if is_table(subject[0]) else generators_among(self.held(subject))
        return found, len(found)

    def _seed(self, subject: Subject) -> None:
        """The generators that are ours to seed: the env's, a copy's, and the global ones that only this play uses."""
        own = [] if subject[0] is self.agent else self.held(subject)
        for number, thing in enumerate([*self.env.parts, *own]):
            if getattr(thing, "__dict__", {}).get("_np_random", 0) is None:  # Gymnasium makes these on first use
                thing._np_random = np.random.default_rng([number, *self._seeds[3].generate_state(1)])
        lazy = generators_among(getattr(thing, "__dict__", {}).get("_np_random") for thing in self.env.parts)
        seed_all([*self._drawn, *generators_among(own), *lazy, *self._seeded], self._seeds[1])

    def _explained(self, errors: dict[bool, Exception]) -> Exception:
        error = errors.get(False) or errors[True]
        if (
            hasattr(self.agent, "named_parameters")
            and not hasattr(self.agent, "predict")
            and isinstance(error, TypeError)
        ):
            return InputError(
                f"a bare torch module is no policy, since it is given numpy arrays ({error}); pass a function such "
                "as `lambda obs: net(torch.as_tensor(obs, dtype=torch.float32)).argmax(-1)`"
            )
        if any(hasattr(each, "running_mean") for each in _modules_in_training(self.held(self.agent))):
            return NotExactError("the policy's network is in training mode, where it depends on the batch", EVAL)
        other = errors.get(True, error)
        if isinstance(other, BadAnswer) and "gave" in str(other) and "gave" not in str(error):
            return other  # it took the batch, and its answer had the right shape
        if type(other) is not type(error) and not isinstance(error, BadAnswer) and not isinstance(other, TypeError):
            error.add_note(f"If it takes only batches, `batched=True` shows its error there: {other!r:.150}")
        return error


EVAL = "call `.eval()` on the network first"


@contextmanager
def session(
    wrapped: WrappedEnv, policy: Any, limit: int | None, calling: Calling, starts: Any = None, seed: int | None = None
) -> Iterator[Session]:
    """`starts` are state numbers, in place of the env's own."""
    agent = agent_of(policy)
    with borrowed(wrapped, limit, agent) as env, ExitStack() as undo:
        for base in wrapped.bases if starts is not None else ():
            base.starts = copy.copy(wrapped.setup.starts)
            base.starts.states = starts
        yield Session(env, agent, calling, seed, undo)


def _modules_in_training(held: list[Any]) -> list[Any]:
    """The layers of torch networks that behave otherwise in training mode, and are in it."""
    torch = sys.modules.get("torch")
    kinds = (torch.nn.modules.batchnorm._NormBase, torch.nn.modules.dropout._DropoutNd) if torch else ()
    return [each for each in held if isinstance(each, kinds) and each.training]


def advice_for(found: Session) -> str | None:
    """For a policy that turned out to be no function of its observation."""
    return f"{EVAL}, or else {NotExactError.SIMULATE}" if _modules_in_training(found.held(found.agent)) else None


def _ask_about_reset(cause: str) -> NotExactError:
    return NotExactError(
        f"the agent has a `reset`, {cause}",
        "pass `reset=True` if it begins an episode, `reset=False` if it must not be called, or a function "
        "that begins one",
    )


def checked_limit(wrapped: WrappedEnv, limit: Any) -> int | None:
    limit = wrapped.limit if limit is FROM_ENV else limit
    if limit is None or limit == np.inf:
        return None
    if isinstance(limit, int) and limit > MAX_HORIZON:
        raise InputError(f"limit must be at most {MAX_HORIZON:,}; for no limit, pass limit=None")
    return whole_number("limit", limit, 1, MAX_HORIZON)


def require_fair_limit(wrapped: WrappedEnv, game: Game, starts: np.ndarray, progress: Progress | None = None) -> None:
    """Under too short a limit, a policy that never pens the bull would seem nearly as good as the best."""
    if wrapped.inherits_limit and wrapped.limit:
        t_star = float(cached_solution(game, progress).values[starts].mean())
        if wrapped.limit < SHORTEST_INHERITED_LIMIT * t_star < math.inf:
            raise InputError(
                f"the id's time limit of {wrapped.limit} is too short for {game.corral.name}, whose T* is "
                f"{t_star:.1f}, and would flatter any policy; make the env with "
                "`max_episode_steps=time_limit(game)`, or pass `limit=`"
            )


def chosen_starts(wrapped: WrappedEnv, start: Any) -> np.ndarray | None:
    """The state numbers for a `start=`, or None where it was left out."""
    if start is None:
        return None
    if wrapped.setup.level_set or wrapped.is_remote:
        raise InputError("start cannot be given for a set of levels, or for envs in other processes")
    if not isinstance(start, dict):
        try:
            bull, robot = (
                wrapped.setup.observer.game.decode(int(start)) if isinstance(start, int | np.integer) else start
            )
        except (TypeError, ValueError):
            raise InputError(f"start must be (bull, robot), reset options or a state number, not {start!r}") from None
        start = {"bull": bull, "robot": robot}
    return wrapped.setup.starts.choose(start)
