"""From a user's env and agent to an `Actor`. What they left unsaid is found by trying, or else asked."""

import copy
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from rodeo_env.adapters.actor import Actor
from rodeo_env.adapters.answers import BadAnswer
from rodeo_env.adapters.borrowed_env import BorrowedEnv, borrowed
from rodeo_env.adapters.generators import Generator, drawn_by, generators_among, global_sources, seed_all
from rodeo_env.adapters.normalisers import own_normaliser
from rodeo_env.adapters.objects import copy_of, reachable
from rodeo_env.adapters.play import play
from rodeo_env.adapters.policies import ByState, adapt, agent_of, is_table
from rodeo_env.adapters.wrapped_env import WrappedEnv
from rodeo_env.evaluation import Episode
from rodeo_env.utils import InputError, NotExactError, flag

OPENING_ROUNDS, TRIAL_ROUNDS, TRIAL_EPISODES, LONG_TRIAL_EPISODES = 10, 100, 6, 500
EVAL = "call `.eval()` on the network first"
PLAYS_DIFFERENTLY = "and a copy of it played differently after that was called"

Reset = bool | Callable[[], Any] | None


class Subject(NamedTuple):
    """An agent and what begins its episodes. They are copied together, so that a copy resets only itself."""

    agent: Any
    reset: Callable[[], Any] | None = None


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

    def __init__(self, env: BorrowedEnv, agent: Any, calling: Calling, seed: int | None) -> None:
        self.env, self.agent, self.calling = env, agent, calling
        self._is_played, self._seeds = seed is not None, np.random.SeedSequence(seed or 0).spawn(4)
        self.env_seed = int(self._seeds[0].generate_state(1)[0] >> 1)
        self._normalise = own_normaliser(env, agent)
        self.first_episode: Episode | None = None  # that the agent itself played
        self.before_reset: Any = None  # the user's own agent, if a copy plays that is reset on a supposition
        self.actor = self.actor_of(Subject(agent), True)
        self._is_trusted = self.actor.policy.is_trusted
        if not isinstance(self.actor.policy, ByState) or not env.is_bare:
            self._keep_what_play_moves()
            subject, batched = self._rehearse()
            self.agent, self.actor = subject.agent, self.actor_of(subject, batched)
        env.width = self.actor.width

    def actor_of(self, subject: Subject, batched: bool) -> Actor:
        policy, rng = adapt(subject.agent, self.env, self.calling.deterministic), np.random.default_rng(self._seeds[2])
        return Actor(self.env, policy, rng, batched, subject.reset, self._normalise)

    def copy(self, thing: Any) -> Any:
        return copy_of(thing, [*self.env.parts, *global_sources()])

    def held(self, thing: Any) -> list[Any]:
        return reachable([thing], [*self.env.parts, *global_sources()])

    def layers_in_training(self) -> list[Any]:
        """The layers of the agent's torch networks that behave otherwise in training mode, and are in it."""
        if not (torch := sys.modules.get("torch")):
            return []
        kinds = torch.nn.modules.batchnorm._NormBase, torch.nn.modules.dropout._DropoutNd
        return [each for each in self.held(self.agent) if isinstance(each, kinds) and each.training]

    def _keep_what_play_moves(self) -> None:
        """A global generator is put back only once it is seen to move with our play: another thread may use it."""
        env = self.env
        self._globals = {each: each.get() for each in generators_among(global_sources())}
        self._drawn: list[Generator] = []
        self._of_env = generators_among(reachable(env.wrapped.layers, [*self.held(self.agent), *global_sources()]))
        for generator in self._of_env:  # the wrappers' closures too
            env.undo.callback(generator.set, generator.get())
        for layer in self.layers_in_training():
            for buffer in layer.buffers(recurse=False):
                env.undo.callback(buffer.data.copy_, buffer.clone())

    def _rehearse(self) -> tuple[Subject, bool]:
        """Who plays, the agent or a copy, and whether it is given batches."""
        reset, is_supposed = self._reset_function()
        subject = Subject(self.agent, reset)
        if is_supposed:
            subject, batched = self._try_reset(subject)
        else:
            batched = self._is_trusted or self._takes_batches(subject, opens_itself=not self._is_played)
        if self._is_played:
            if self._note_draws(subject, batched) and subject.agent is self.agent:
                subject = self._stand_in(subject)
            self._seed(subject)
        return subject, batched

    def _stand_in(self, subject: Subject) -> Subject:
        """A copy to try things on, where one is needed and can be made."""
        return subject if self._is_trusted else self.copy(subject) or subject

    def _reset_function(self) -> tuple[Callable[[], Any] | None, bool]:
        """What begins the agent's episodes, and whether that is only a supposition."""
        said = self.calling.reset
        if said is False or (self._is_trusted and (said is None or isinstance(said, Supposed))):
            return None, False
        if callable(said):
            return said, isinstance(said, Supposed)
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
                raise ask_about_reset("which needs arguments") from None
            return None, False
        return method, said is None

    def _try_reset(self, subject: Subject) -> tuple[Subject, bool]:
        """If `reset` only begins an episode, an agent that is at rest plays the same after it. A copy then plays."""
        untouched, player = Subject(subject.agent), self.copy(subject)
        if player is None:
            raise ask_about_reset("and it cannot be copied to try that")
        try:
            batched = self._takes_batches(untouched)
        except Exception:  # it cannot play without its `reset`
            return player, self._takes_batches(subject)
        self._note_draws(untouched, batched)
        player.reset()
        # `evaluate` goes on to compare every state. Sampled play can only try for longer, where something is lost.
        has_lost = self._is_played and self._amount(player.agent) < self._amount(subject.agent)
        count = LONG_TRIAL_EPISODES if has_lost else TRIAL_EPISODES
        if self._after_one_reset(untouched, batched, count) != self._after_one_reset(subject, batched, count):
            raise ask_about_reset(PLAYS_DIFFERENTLY)
        self.before_reset = subject.agent
        return player, batched

    def _amount(self, agent: Any) -> int:
        """The items in its containers, and the numbers other than 0 in its arrays."""
        held = self.held(agent)
        items = sum(len(each) for each in held if isinstance(each, dict | list | set))
        return items + sum(int(np.count_nonzero(each)) for each in held if isinstance(each, np.ndarray))

    def _after_one_reset(self, subject: Subject, batched: bool, episodes: int) -> list[Any]:
        """A copy's rounds in several episodes. With no `reset` between them it may fail, and all copies fail alike."""
        (agent, reset), rounds = self._stand_in(subject), []
        with suppress(Exception):
            if reset:
                reset()
            self._seed(Subject(agent))
            for number in range(episodes):
                rounds += self._rounds(Subject(agent), batched, number=number)
        return rounds

    def _takes_batches(self, subject: Subject, opens_itself: bool = False) -> bool:
        """The meaning is what the env returns. The other form is taken only if the policy accepts nothing else."""
        as_returned, errors = not self.env.wrapped.is_single, dict[bool, Exception]()
        for batched in (as_returned, not as_returned) if self.calling.batched is None else (self.calling.batched,):
            trial = subject if opens_itself and not batched else self._stand_in(subject)
            try:
                self._rounds(trial, batched, OPENING_ROUNDS if opens_itself else 1)
            except NotExactError:
                raise
            except Exception as error:
                errors[batched] = error
                continue
            self.first_episode = self.env.episodes[0] if opens_itself else None
            if batched and not errors and self.calling.batched is None:
                self._require_one_reading(subject)
            return batched
        raise self._explained(errors)

    def _require_one_reading(self, subject: Subject) -> None:
        """A vector env returns a batch, which a policy for one observation may accept and misread."""

        def rounds(batched: bool) -> list[Any]:
            return self._rounds(self._stand_in(subject), batched)

        try:
            alone, again = rounds(False), rounds(False)
        except Exception:
            return
        if alone == again and alone != rounds(True) == rounds(True):
            raise NotExactError(
                "the policy accepts both one observation and this vector env's batch, and answers them differently",
                "pass `batched=False` if it is written for one observation, or `batched=True` if for batches",
            )

    def _rounds(self, subject: Subject, batched: bool, most: int = TRIAL_ROUNDS, number: int = 0) -> list[Any]:
        """The first member's rounds in a trial episode."""
        actor = self.actor_of(subject, batched)
        self.env.width = actor.width
        for _ in islice(play(self.env, actor, number), most):
            if self.env.episodes[0].is_over:
                break
        return self.env.episodes[0].steps

    def _note_draws(self, subject: Subject, batched: bool) -> bool:
        """Note the global generators that its play draws from. True if it draws from one of its own, or makes one."""
        trial = self._stand_in(subject)

        def own() -> list[Generator]:
            return [] if is_table(trial.agent) else generators_among(self.held(trial))

        before = own()
        drawn = drawn_by(lambda: self._rounds(trial, batched), [*self._globals, *before])
        for generator, state in self._globals.items():
            if generator in drawn and generator not in self._drawn:
                self._drawn.append(generator)
                self.env.undo.callback(generator.set, state)
        return any(each in drawn for each in before) or len(own()) > len(before)

    def _seed(self, subject: Subject) -> None:
        """The generators that are ours to seed: the env's, a copy's, and the global ones that only this play uses."""
        own = [] if subject.agent is self.agent else self.held(subject)
        for number, thing in enumerate([*self.env.parts, *own]):
            if getattr(thing, "__dict__", {}).get("_np_random", 0) is None:  # Gymnasium makes these on first use
                thing._np_random = np.random.default_rng([number, *self._seeds[3].generate_state(1)])
        lazy = generators_among(getattr(thing, "__dict__", {}).get("_np_random") for thing in self.env.parts)
        seed_all([*self._drawn, *generators_among(own), *lazy, *self._of_env], self._seeds[1])

    def _explained(self, errors: dict[bool, Exception]) -> Exception:
        error = errors.get(False) or errors[True]
        is_bare_module = hasattr(self.agent, "named_parameters") and not hasattr(self.agent, "predict")
        if is_bare_module and isinstance(error, TypeError):
            return InputError(
                f"a bare torch module is no policy, since it is given numpy arrays ({error}); pass a function such "
                "as `lambda obs: net(torch.as_tensor(obs, dtype=torch.float32)).argmax(-1)`"
            )
        if any(hasattr(each, "running_mean") for each in self.layers_in_training()):
            return NotExactError("the policy's network is in training mode, where it depends on the batch", EVAL)
        other = errors.get(True, error)
        if isinstance(other, BadAnswer) and "gave" in str(other) and "gave" not in str(error):
            return other  # it took the batch, and its answer had the right shape
        if type(other) is not type(error) and not isinstance(error, BadAnswer) and not isinstance(other, TypeError):
            error.add_note(f"If it takes only batches, `batched=True` shows its error there: {other!r:.150}")
        return error


@contextmanager
def session(
    wrapped: WrappedEnv, policy: Any, limit: int | None, calling: Calling, starts: Any = None, seed: int | None = None
) -> Iterator[Session]:
    """`starts` are state numbers, in place of the env's own."""
    agent = agent_of(policy)
    with borrowed(wrapped, limit, agent) as env:
        for base in wrapped.bases if starts is not None else ():
            base.starts = copy.copy(wrapped.setup.starts)
            base.starts.states = starts
        yield Session(env, agent, calling, seed)


def ask_about_reset(cause: str) -> NotExactError:
    return NotExactError(
        f"the agent has a `reset`, {cause}",
        "pass `reset=True` if it begins an episode, `reset=False` if it must not be called, or a function "
        "that begins one",
    )
