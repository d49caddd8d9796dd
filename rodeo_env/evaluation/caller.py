"""Call a user's function or `predict` as it was written to be called, and read what it returns."""

import inspect
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env.envs import each_part, member
from rodeo_env.utils import InputError, NotExactError

WAY_OUT = "`simulate` scores it by playing episodes"
BATCH_ADVICE = "if it is a network, call `.eval()` on it first"


class BadAnswer(InputError):
    def __init__(self, message: str, has_right_shape: bool = False) -> None:
        super().__init__(message)
        self.has_right_shape = has_right_shape


class Caller:
    """Whether the function takes a batch or one observation is found by trying a batch first.

    An answer is an array of actions, or of their probabilities: see `are_probabilities`.
    """

    def __init__(self, function: Callable[..., Any], action_space: gym.Space[Any], deterministic: bool) -> None:
        self._function, self._space = function, action_space
        names, takes_any = _parameters(function)
        self.wants_masks, self.is_timed = "action_masks" in names, "rounds_left" in names
        self._is_predict = "state" in names or getattr(function, "__name__", "") == "predict"
        takes_flag = "deterministic" in names or (takes_any and self._is_predict)
        self._fixed = {"deterministic": deterministic} if takes_flag else {}
        self._takes_state = "state" in names or takes_any
        self._takes_start = "episode_start" in names
        self.takes_batches: bool | None = None
        self._good: tuple[Any, np.ndarray | None, dict[str, Any]] | None = None  # the first batch that it answered
        self.carries_memory = False  # if not, a `predict` that returns a state is refused
        self._memory: dict[int | None, Any] = {}
        self.place: Callable[[int], Any] = lambda row: None  # called before each single observation

    def __call__(
        self, observations: Any, masks: np.ndarray | None, rounds_left: int | None, is_first: bool = False
    ) -> np.ndarray:
        extras = self._extras(rounds_left)
        failure = None
        if self.takes_batches is not False:
            try:
                answers = self._batch(observations, masks, extras, is_first)
                self.takes_batches, self._good = True, self._good or (observations, masks, extras)
                return answers
            except NotExactError:
                raise
            except Exception as error:
                failure = error
        try:
            answers = self._one_by_one(observations, masks, extras, is_first)
        except NotExactError:
            raise
        except Exception as error:
            if failure is None:
                raise
            self._refuse_if_size_matters(observations, masks, extras)
            raise self._explained(failure, error, observations) from None
        self.takes_batches = False
        return answers

    def in_turn(
        self, observations: Any, masks: np.ndarray | None, rounds_left: list[Any], firsts: list[bool], reset: Any
    ) -> np.ndarray:
        """The answers of a call for each row, as in play. `reset` is called before each first round."""
        answers, batched = [], self.takes_batches
        is_plain = isinstance(observations, np.ndarray) and not (masks is not None or self._fixed or self.is_timed)
        for row, is_first in enumerate(firsts):
            if is_first and reset:
                reset()
            self.place(row)
            rows = slice(row, row + 1)
            try:
                if is_plain and batched and not self._is_predict:
                    answer = self._function(observations[rows])
                else:
                    shown = each_part(lambda part, rows=rows: part[rows], observations)
                    keywords = self._extras(rounds_left[row])
                    answer = self._call(
                        shown, masks if masks is None else masks[rows], keywords, is_first, None if batched else 0
                    )
            except Exception as error:
                if not batched or isinstance(error, NotExactError):
                    raise
                raise _size_matters(error) from error
            answers.append(answer if isinstance(answer, int) else _as_array(answer).copy())
        return self._read_each(answers)

    def prefer_single(self, observations: Any, masks: np.ndarray | None, rounds_left: int | None) -> None:
        """Call it with one observation from now on, if it takes one."""
        with suppress(Exception):
            self._one_by_one(observations, masks, self._extras(rounds_left), False)
            self.takes_batches = False

    @property
    def has_memory(self) -> bool:
        return bool(self._memory)

    def forget(self) -> None:
        self._memory = {}

    def _extras(self, rounds_left: int | None) -> dict[str, Any]:
        return self._fixed | {"rounds_left": rounds_left} if self.is_timed else self._fixed

    def _batch(self, observations: Any, masks: np.ndarray | None, extras: dict[str, Any], is_first: bool) -> np.ndarray:
        # A copy, since a function may work in place, and the same rows may be needed again.
        answer = self._call(each_part(np.array, observations), masks, extras, is_first, None)
        return read_answers(_as_array(answer), _length(observations), self._space)

    def _one_by_one(
        self, observations: Any, masks: np.ndarray | None, extras: dict[str, Any], is_first: bool
    ) -> np.ndarray:
        answers = []
        for row in range(_length(observations)):
            self.place(row)
            answer = self._call(observations, masks, extras, is_first, row)
            answers.append(answer if isinstance(answer, int) else _as_array(answer).copy())
        return self._read_each(answers)

    def _call(self, observations: Any, masks: Any, extras: dict[str, Any], is_first: bool, row: int | None) -> Any:
        """One call: with the whole batch, or with one of its rows."""
        if masks is not None:
            extras = extras | {"action_masks": masks if row is None else masks[row]}
        if self._takes_start:
            extras = extras | {"episode_start": np.full(_length(observations) if row is None else 1, is_first)}
        if row in self._memory and self._takes_state:
            extras = extras | {"state": self._memory[row]}
        answer = self._function(observations if row is None else member(observations, row), **extras)
        if isinstance(answer, tuple) and len(answer) == 2 and (self._is_predict or answer[1] is None):
            answer, memory = answer
            if memory is not None and not self.carries_memory:
                raise NotExactError(f"the policy has memory, since its `predict` returns a state; {WAY_OUT}")
            if memory is not None:
                self._memory[row] = memory
        return answer

    def _read_each(self, answers: list[Any]) -> np.ndarray:
        count, shape = int(getattr(self._space, "n", 0)), self._space.shape or ()
        sizes = {np.size(answer) for answer in answers if not isinstance(answer, int)}
        if count in sizes and (len(sizes) > 1 or any(isinstance(answer, int) for answer in answers)):
            rows = [read_answers(np.reshape(answer, (1, -1)), 1, self._space) for answer in answers]
            return np.concatenate([np.eye(count)[row] if row.ndim == 1 else row for row in rows])
        if not sizes <= {count, int(np.prod(shape))}:
            wanted = f"an action or {count} probabilities" if count else "an action"
            raise BadAnswer(f"for one observation the policy must return {wanted}, not {max(sizes)} numbers")
        if len({getattr(answer, "shape", ()) for answer in answers}) > 1:
            answers = [np.ravel(answer) for answer in answers]
        return read_answers(np.array(answers).reshape(len(answers), *(shape or (-1,))), len(answers), self._space)

    def _refuse_if_size_matters(self, observations: Any, masks: np.ndarray | None, extras: dict[str, Any]) -> None:
        if not self._good:
            return
        size, good = _length(observations), _length(self._good[0])
        try:
            self._batch(*self._good, False)
        except Exception as error:
            raise _size_matters(error) from error
        if size != good:
            try:
                for first in range(0, size, good):
                    rows = np.arange(first, first + good) % size
                    some = each_part(lambda part, rows=rows: part[rows], observations)
                    self._batch(some, masks if masks is None else masks[rows], extras, False)
            except Exception:
                return
            raise _size_matters(f"a batch of {size}")

    def _explained(self, in_batch: Exception, alone: Exception, observations: Any) -> Exception:
        """Of the two ways to call the policy, the error of that which got further."""
        if hasattr(self._function, "named_parameters") and not isinstance(in_batch, BadAnswer):
            return InputError(
                f"a bare torch module is no policy, since it is given numpy arrays ({in_batch}); pass a function such "
                "as `lambda obs: net(torch.as_tensor(obs, dtype=torch.float32)).argmax(-1)`"
            )
        error, other = (
            (in_batch, alone) if self.takes_batches or _reach(in_batch) > _reach(alone) else (alone, in_batch)
        )
        error.add_note(
            f"The policy was tried with a batch of observations and with one, such as {member(observations, 0)!r:.80}. "
            f"The other try ended in {other!r:.200}. Make the env with the `observation=` that the policy expects."
        )
        return error


def are_probabilities(answers: np.ndarray, space: gym.Space[Any]) -> bool:
    return answers.ndim == 2 and isinstance(space, gym.spaces.Discrete)


def drawn(answers: np.ndarray, space: Any, rng: np.random.Generator) -> np.ndarray:
    """Actions, drawn from their probabilities if those were given."""
    if not are_probabilities(answers, space):
        return answers
    below = answers.cumsum(axis=1)
    return (below <= rng.random((len(answers), 1)) * below[:, -1:]).sum(axis=1) + space.start


def read_answers(array: np.ndarray, count: int, space: gym.Space[Any]) -> np.ndarray:
    """`count` actions of the space or, if it is `Discrete`, rows of their probabilities."""
    if not isinstance(space, gym.spaces.Discrete):
        if array.dtype.kind not in "iufb" or array.shape != (count, *(space.shape or ())):
            raise BadAnswer(
                f"the policy must return {count} actions of {space}, not {array.dtype} of shape {array.shape}"
            )
        return array
    first, n = int(space.start), int(space.n)
    if array.dtype.kind in "iuf" and array.size == count and array.shape[:1] in ((count,), ()):
        actions = array.reshape(count)
        bad = ~((actions >= first) & (actions < first + n) & (actions == np.floor(actions)))
        if bad.any():
            raise BadAnswer(
                f"the policy gave the action {actions[bad][0]}; actions run from {first} to {first + n - 1}", True
            )
        return actions.astype(np.int64)
    if array.dtype.kind in "iufb" and array.shape == (count, n):
        probabilities = np.asarray(array, np.float64)
        totals = probabilities @ np.ones(n)
        if not (probabilities.min() >= 0 and np.abs(totals - 1).max() < 1e-4):
            raise BadAnswer(
                "the policy's action probabilities must be at least 0 and sum to 1 in each row; if these are "
                "Q-values or logits, pass their argmax, as in `q.argmax(axis=-1)`",
                True,
            )
        return np.ascontiguousarray(probabilities / totals[:, None])
    raise BadAnswer(
        f"for a batch of {count} observations, the policy must return {count} actions or {count} × {n} "
        f"probabilities, not {array.dtype} of shape {array.shape}"
    )


def _as_array(answer: Any) -> np.ndarray:
    if isinstance(answer, np.ndarray):
        return answer
    answer = getattr(answer, "probs", answer)  # a torch `Categorical`
    if hasattr(answer, "detach"):
        answer = answer.detach().cpu()
    try:
        array = np.asarray(answer)
    except (ValueError, TypeError, RuntimeError):
        array = np.array(None)
    if array.dtype.kind not in "iufb":
        cast = f"; cast {answer.dtype} to float32" if hasattr(answer, "dtype") else ""
        raise BadAnswer(f"the policy must return actions or their probabilities, not {answer!r:.60}{cast}")
    return array


def _size_matters(cause: object) -> NotExactError:
    return NotExactError(
        f"the policy depends on the batch, or has memory: it works for one size of batch and fails for another "
        f"({cause!s:.100}); {BATCH_ADVICE}, or else {WAY_OUT}"
    )


def _reach(error: Exception) -> tuple[int, list[int]]:
    """How far a call got: to an answer of the right shape, to any answer, or to which lines."""
    if isinstance(error, BadAnswer):
        return 1 + error.has_right_shape, []
    frames = traceback.extract_tb(error.__traceback__)
    return 0, [frame.lineno or 0 for frame in frames if frame.filename != __file__][:1]


def _length(observations: Any) -> int:
    while isinstance(observations, dict | tuple):
        observations = next(iter(observations.values() if isinstance(observations, dict) else observations))
    return len(observations)


def _parameters(function: Callable[..., Any]) -> tuple[set[str], bool]:
    """The names of the parameters after the observation, and whether any other keyword is taken."""
    try:
        parameters = list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    except (TypeError, ValueError):
        return set(), False
    return {each.name for each in parameters[1:]}, any(each.kind is each.VAR_KEYWORD for each in parameters)
