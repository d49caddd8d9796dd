"""Readers that validate what a policy or a critic returns, and convert it to a standard form."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from rodeo_env.adapters.protocol import EnvAction
from rodeo_env.adapters.reading.batches import member, shortened
from rodeo_env.utils import InputError, is_tensor


class BadAnswer(InputError):
    """An error for an answer that cannot be read. Its message lacks a subject, which the caller adds."""


class BadNumbers(BadAnswer):
    """An error for an answer with wrong values but the right shape, which shows that the policy accepted its input."""


class AsGiven:
    """An action that only the env's wrappers can read, such as a word or a pair. It is passed on unchanged."""

    __slots__ = ("action",)

    def __init__(self, action: EnvAction) -> None:
        self.action = action


Answer: TypeAlias = int | np.ndarray | AsGiven  # an action's number, counted from 0, or a row of probabilities
Answers: TypeAlias = np.ndarray | list[Answer]


class ActionReader:
    """A converter from what a policy returns to answers, and from an answer to an action for the env.

    Args:
        space: The action space of one member of the env.
        is_wrapped: Whether a wrapper may change actions. If so, an answer that is neither an action's number nor
            probabilities is left for the wrappers to read.

    Attributes:
        who: The subject of error messages.
        first: The lowest action of a `Discrete` space.
        count: The number of actions in a `Discrete` space, or 0 for any other space.
    """

    who = "policy"

    def __init__(self, space: spaces.Space[Any], is_wrapped: bool) -> None:
        self.space = space
        self._is_wrapped = is_wrapped
        self.first = int(space.start) if isinstance(space, spaces.Discrete) else 0
        self.count = int(space.n) if isinstance(space, spaces.Discrete) else 0

    def one(self, answer: object) -> Answer:
        """Read what the policy returned for one observation, or raise `BadAnswer`."""
        if type(answer) is int or isinstance(answer, np.integer):
            number = int(answer) - self.first
            if 0 <= number < self.count:
                return number
        array = as_numbers(answer)
        if array is not None and self.count and array.size in (1, self.count):
            is_one_row = max(array.shape, default=1) == array.size
            if is_one_row:
                return self._read_rows(array.reshape(1, -1))[0]
        if self._is_wrapped and answer is not None:
            return AsGiven(array if is_tensor(answer) else answer)
        message = f"must return an action or {self.count} probabilities, not {shortened(answer)}"
        if isinstance(answer, tuple) and len(answer) > 1:
            message += "; return only the action, as in `lambda obs: policy(obs)[0]`"
        raise BadAnswer(message)

    def many(self, answer: object, batch_size: int) -> Answers:
        """Read what the policy returned for a batch of observations, or raise `BadAnswer`."""
        array = as_numbers(answer)
        if array is not None and self.count:
            if array.shape in ((batch_size,), (batch_size, 1), (batch_size, self.count)):
                return self._read_rows(array.reshape(batch_size, -1))
            if batch_size == 1 and array.shape in ((), (self.count,)):  # the policy squeezed the batch axis out
                return self._read_rows(array.reshape(1, -1))
        elif self._is_wrapped:
            batch: Any = array if is_tensor(answer) else answer
            if isinstance(self.space, spaces.Dict | spaces.Tuple) or len(batch) == batch_size:
                return [AsGiven(member(self.space, batch, index)) for index in range(batch_size)]
        raise BadAnswer(
            f"must return {batch_size} actions or {batch_size} rows of probabilities, not {shortened(answer)}"
        )

    def joined(self, parts: Sequence[Answers]) -> Answers:
        """Concatenate batches of answers.

        Returns:
            An array of action numbers or, if any answer is a row of probabilities, an array of such rows. If any
            answer is an `AsGiven`, the result is a list.
        """
        arrays = [part for part in parts if isinstance(part, np.ndarray)]
        dimensions = {array.ndim for array in arrays}
        if len(arrays) == len(parts) and len(dimensions) == 1:
            return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
        answers: list[Any] = []
        for part in parts:
            answers.extend(part)
        answer_types = set(map(type, answers))
        if AsGiven in answer_types:
            return answers
        if np.ndarray in answer_types:
            one_hot = np.eye(self.count)
            answers = [answer if np.ndim(answer) else one_hot[answer] for answer in answers]
        return np.array(answers)

    def action(self, answer: Answer, draw: float) -> EnvAction:
        """Return the action to give the env for an answer. `draw`, uniform in [0, 1), picks among probabilities."""
        if isinstance(answer, np.ndarray):
            cumulative = answer.cumsum()
            answer = int(cumulative.searchsorted(draw * cumulative[-1], "right"))
        if isinstance(answer, AsGiven):
            return answer.action
        return int(answer) + self.first

    def _read_rows(self, rows: np.ndarray) -> np.ndarray:
        """Validate a column of actions, and return their numbers; or rows of probabilities, and normalise them."""
        if rows.shape[1] == 1:
            actions = rows[:, 0].astype(float) - self.first
            is_valid = (actions >= 0) & (actions < self.count) & (actions == np.floor(actions))
            is_bad = ~is_valid | (rows.dtype == bool)
            if is_bad.any():
                last = self.first + self.count - 1
                raise BadNumbers(f"gave the action {rows[is_bad][0, 0]}; actions run from {self.first} to {last}")
            return actions.astype(np.int64)
        probabilities = np.asarray(rows, np.float64)
        totals = probabilities @ np.ones(self.count)  # the sum of each row
        are_probabilities = probabilities.min() >= 0 and np.abs(totals - 1).max() < 1e-4
        if not are_probabilities:
            raise BadNumbers(
                f"gave {self.count} numbers that are not probabilities (each at least 0, with a sum of 1). "
                "If they are Q-values on which it acts greedily, "
                "give `q.argmax(axis=-1)`; if logits that it samples from, `scipy.special.softmax(logits, axis=-1)`"
            )
        return np.ascontiguousarray(probabilities / totals[:, None])


class ValueReader:
    """A converter from what a critic returns to rows, each of one value or of a Q-value for each action."""

    who = "critic"  # the subject of error messages

    def __init__(self, n_actions: int) -> None:
        self._n_actions = n_actions
        self._row_sizes = (1, n_actions)

    def one(self, answer: object) -> np.ndarray:
        """Read what the critic returned for one observation, or raise `BadAnswer`."""
        array = as_numbers(answer)
        if array is None or array.size not in self._row_sizes:
            raise BadAnswer(f"must return a value or {self._n_actions} Q-values, not {shortened(answer)}")
        return array.astype(float).ravel()

    def many(self, answer: object, batch_size: int) -> np.ndarray:
        """Read what the critic returned for a batch of observations, or raise `BadAnswer`."""
        array = as_numbers(answer)
        if array is None or array.shape[:1] != (batch_size,) or array.size // batch_size not in self._row_sizes:
            raise BadAnswer(
                f"must return {batch_size} values or {batch_size} rows of Q-values, not {shortened(answer)}"
            )
        return array.astype(float).reshape(batch_size, -1)

    def joined(self, parts: Sequence[Answers]) -> np.ndarray:
        """Concatenate batches of rows."""
        return np.concatenate([np.array(part) for part in parts])


Reader: TypeAlias = ActionReader | ValueReader


def as_numbers(answer: Any) -> np.ndarray | None:
    """Convert numbers, an array or a tensor to a NumPy array, or return None for anything that is not numeric.

    A torch `Categorical` is converted to its probabilities.
    """
    answer = getattr(answer, "probs", answer)
    if is_tensor(answer):
        answer = answer.detach().cpu()
        if answer.is_floating_point() and answer.element_size() < 4:  # NumPy has no bfloat16
            answer = answer.float()
    try:
        array = np.asarray(answer)
    except (ValueError, TypeError, RuntimeError):
        return None
    return array if array.dtype.kind in "iufb" else None
