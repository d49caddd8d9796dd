"""Read what a policy or a critic returns."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from rodeo_env.adapters.protocol import EnvAction
from rodeo_env.adapters.reading.batches import member, shortened
from rodeo_env.utils import InputError


class BadAnswer(InputError):
    pass


class BadNumbers(BadAnswer):
    """The answer has the right shape, and so shows that the policy took what it was handed."""


class AsGiven:
    """An action that only the env's wrappers can read, such as a word or a pair."""

    __slots__ = ("action",)

    def __init__(self, action: EnvAction) -> None:
        self.action = action


Answer: TypeAlias = int | np.ndarray | AsGiven  # an action's number, counted from 0, or a row of probabilities
Answers: TypeAlias = np.ndarray | list[Answer]


class ActionReader:
    who = "policy"

    def __init__(self, space: spaces.Space[Any], is_wrapped: bool) -> None:
        self.space, self._is_wrapped = space, is_wrapped
        self.first, self.count = (int(space.start), int(space.n)) if isinstance(space, spaces.Discrete) else (0, 0)

    def one(self, answer: object) -> Answer:
        if (type(answer) is int or isinstance(answer, np.integer)) and 0 <= int(answer) - self.first < self.count:
            return int(answer) - self.first
        array = as_numbers(answer)
        if (
            array is not None
            and self.count
            and array.size in (1, self.count)
            and max(array.shape, default=1) == array.size
        ):
            return self._numbers(array.reshape(1, -1))[0]
        if self._is_wrapped and answer is not None:
            return AsGiven(array if hasattr(answer, "detach") else answer)
        words = f"must return an action or {self.count} probabilities, not {shortened(answer)}"
        if isinstance(answer, tuple) and len(answer) > 1:
            words += "; pass on the action alone, as in `lambda obs: policy(obs)[0]`"
        raise BadAnswer(words)

    def many(self, answer: object, count: int) -> Answers:
        array = as_numbers(answer)
        if array is not None and self.count and array.shape in ((count,), (count, 1), (count, self.count)):
            return self._numbers(array.reshape(count, -1))
        if array is not None and count == 1 and array.shape in ((), (self.count,)) and self.count:  # squeezed
            return self._numbers(array.reshape(1, -1))
        if self._is_wrapped and (not self.count or array is None):
            batch: Any = array if hasattr(answer, "detach") else answer
            if isinstance(self.space, spaces.Dict | spaces.Tuple) or len(batch) == count:
                return [AsGiven(member(self.space, batch, number)) for number in range(count)]
        raise BadAnswer(f"must return {count} actions or {count} rows of probabilities, not {shortened(answer)}")

    def joined(self, parts: Sequence[Answers]) -> Answers:
        """One array, of numbers or of probabilities. It is a list if any answer is an `AsGiven`."""
        arrays = [part for part in parts if isinstance(part, np.ndarray)]
        if len(arrays) == len(parts) and len({array.ndim for array in arrays}) == 1:
            return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
        answers: list[Any] = [answer for part in parts for answer in part]
        kinds = set(map(type, answers))
        if AsGiven in kinds:
            return answers
        if np.ndarray in kinds:
            sure = np.eye(self.count)
            answers = [each if np.ndim(each) else sure[each] for each in answers]
        return np.array(answers)

    def action(self, answer: Answer, draw: float) -> EnvAction:
        """What the env is given. `draw`, uniform in [0, 1), picks among probabilities."""
        if isinstance(answer, np.ndarray):
            below = answer.cumsum()
            answer = int(below.searchsorted(draw * below[-1], "right"))
        return answer.action if isinstance(answer, AsGiven) else int(answer) + self.first

    def _numbers(self, rows: np.ndarray) -> np.ndarray:
        if rows.shape[1] == 1:
            actions = rows[:, 0].astype(float) - self.first
            bad = ~((actions >= 0) & (actions < self.count) & (actions == np.floor(actions))) | (rows.dtype == bool)
            if bad.any():
                last = self.first + self.count - 1
                raise BadNumbers(f"gave the action {rows[bad][0, 0]}; actions run from {self.first} to {last}")
            return actions.astype(np.int64)
        probabilities = np.asarray(rows, np.float64)
        totals = probabilities @ np.ones(self.count)
        if not (probabilities.min() >= 0 and np.abs(totals - 1).max() < 1e-4):
            raise BadNumbers(
                f"gave {self.count} numbers that are no probabilities. If they are Q-values on which it acts greedily, "
                "give `q.argmax(axis=-1)`; if logits that it samples by, `scipy.special.softmax(logits, axis=-1)`"
            )
        return np.ascontiguousarray(probabilities / totals[:, None])


class ValueReader:
    """A critic's answer is a row: of one value, or of a Q-value for each action."""

    who = "critic"

    def __init__(self, n_actions: int) -> None:
        self._sizes = 1, n_actions

    def one(self, answer: object) -> np.ndarray:
        array = as_numbers(answer)
        if array is None or array.size not in self._sizes:
            raise BadAnswer(f"must return a value or {self._sizes[1]} Q-values, not {shortened(answer)}")
        return array.astype(float).ravel()

    def many(self, answer: object, count: int) -> np.ndarray:
        array = as_numbers(answer)
        if array is None or array.shape[:1] != (count,) or array.size // count not in self._sizes:
            raise BadAnswer(f"must return {count} values or {count} rows of Q-values, not {shortened(answer)}")
        return array.astype(float).reshape(count, -1)

    def joined(self, parts: Sequence[Answers]) -> np.ndarray:
        return np.concatenate([np.array(part) for part in parts])


Reader: TypeAlias = ActionReader | ValueReader


def as_numbers(answer: Any) -> np.ndarray | None:
    answer = getattr(answer, "probs", answer)  # a torch `Categorical`
    if hasattr(answer, "detach"):
        answer = answer.detach().cpu()
        answer = answer.float() if answer.is_floating_point() and answer.element_size() < 4 else answer
    try:
        array = np.asarray(answer)
    except (ValueError, TypeError, RuntimeError):
        return None
    return array if array.dtype.kind in "iufb" else None
