"""Minari datasets that keep the behaviour policy's probabilities and carry exact reference scores."""

import copy
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.calling.actor_setup import adapt_for_episodes
from rodeo_env.adapters.calling.play import play
from rodeo_env.adapters.protocol import CallOptions, EnvLike, PolicyLike, Reset
from rodeo_env.adapters.public.scoring import evaluate
from rodeo_env.adapters.reading.batches import stacked
from rodeo_env.adapters.reading.borrowed_env import borrowed
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv, is_normaliser, is_vec_normalize
from rodeo_env.core import Corral
from rodeo_env.evaluation import as_probabilities
from rodeo_env.rules import CRUSH_COST
from rodeo_env.utils import InputError, MissingExtraError, refuse_keywords, whole_number

if TYPE_CHECKING:
    from minari import MinariDataset

METADATA = ("algorithm_name", "author", "author_email", "code_permalink", "description")


def record_dataset(
    env: EnvLike,
    policy: PolicyLike,
    dataset_id: str,
    episodes: int = 1000,
    seed: int = 0,
    *,
    deterministic: bool | None = None,
    batched: bool | None = None,
    reset: Reset = None,
    **metadata: Any,
) -> "MinariDataset":
    """Play a policy, and save its episodes as a local Minari dataset. The env is left as it was.

    An episode of T actions has T + 1 observations and T + 1 rows of infos. Row t of `action_mask`, `state` and
    `action_probabilities` is for observation t, from which action t was drawn; the last row of probabilities is zeros.
    Row t + 1 of `blocked`, `is_success` and `crushed` says what came of action t.

    The metadata has three exact mean returns under the env's time limit: `ref_max_score`, the best policy's;
    `ref_min_score`, that of the policy which picks among all actions uniformly; and `behaviour_score`, this one's.

    Args:
        env: A Rodeo env with a time limit. Wrappers that change observations or actions are part of the dataset's
            env. Normalisers, reward wrappers and those that only watch are left out of it.
        policy: Any that `evaluate` takes. Where it gives probabilities, the actions are drawn from them.
        dataset_id: Minari's name for the dataset, such as `"rodeo/small/random-v0"`.
        episodes: How many to play.
        seed: The same seed gives the same episodes.
        deterministic: As for `evaluate`.
        batched: As for `evaluate`.
        reset: As for `simulate`.
        **metadata: Minari's `algorithm_name`, `author`, `author_email`, `code_permalink` and `description`.

    Returns:
        The dataset, which `minari.load_dataset(dataset_id)` also gives from now on.

    Raises:
        MissingExtraError: The `offline` extra is not installed.
        NotExactError: The policy or a wrapper has memory, samples or changes the game.
        ValueError: An argument is wrong, the id is taken, or Gymnasium cannot make the env again from its spec.
    """
    try:
        import h5py  # noqa: F401
        import minari
        from minari.data_collector import EpisodeBuffer
    except ModuleNotFoundError:
        raise MissingExtraError(
            'record_dataset needs Minari: run pip install ".[offline]" in a Rodeo checkout'
        ) from None
    refuse_keywords(metadata, ("episodes", "seed", "deterministic", "batched", "reset", *METADATA))
    episodes, rng = whole_number("episodes", episodes, 1), np.random.default_rng(whole_number("seed", seed))
    _require_text(metadata)
    folder = _free_folder(dataset_id)
    wrapped = WrappedEnv(env)
    with closing(_remade(wrapped)) as played:
        report = evaluate(env, policy, deterministic=deterministic, batched=batched, reset=reset)
        random_return = _random_return(played, report.limit)
        with borrowed(wrapped, wrapped.limit, policy) as lent:
            actor, _ = adapt_for_episodes(lent, policy, CallOptions(deterministic, batched, reset), seed)
            buffers = [EpisodeBuffer(**episode) for episode in _episodes(actor, played, episodes, rng)]
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", r"`\w+` is set to None")
                dataset = minari.create_dataset_from_buffers(
                    dataset_id,
                    buffers,
                    played,
                    ref_min_score=random_return,
                    ref_max_score=report.best_return,
                    num_episodes_average_score=0,
                    requirements=["rodeo-env"],
                    jpeg_encoding=False,
                    **metadata,
                )
            dataset.storage.update_metadata({"behaviour_score": report.expected_return})
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)  # half a dataset would keep its id taken
            raise
    return dataset


def _require_text(metadata: dict[str, Any]) -> None:
    for name, value in metadata.items():
        may_be_many = name.startswith("author") and isinstance(value, set)
        if value is not None and not all(isinstance(each, str) for each in (value if may_be_many else [value])):
            raise InputError(f"{name} must be a string, not {value!r:.60}")


def combine_datasets(datasets: Sequence["MinariDataset"], dataset_id: str) -> "MinariDataset":
    """Join datasets of one env. Minari's own function of this name drops the reference scores, and this keeps them.

    Args:
        datasets: Those that `record_dataset` made, or parts of them.
        dataset_id: Minari's name for the new one.

    Returns:
        The new dataset. Its `behaviour_score` is the mean of theirs, weighted by their episodes.

    Raises:
        ValueError: They are not of one game, start, observation and time limit, or the id is taken.
    """
    import minari

    folder, scores = _free_folder(dataset_id), [each.storage.metadata for each in datasets]
    if not scores or not all("behaviour_score" in each for each in scores):
        raise InputError("give one or more datasets that `record_dataset` made")
    datasets = [copy.copy(each) for each in datasets]
    for each in datasets:
        each._env_spec = _remade(
            WrappedEnv(each.recover_environment())
        ).spec  # an earlier Rodeo kept the user's spelling
        if each.env_spec != datasets[0].env_spec:
            raise InputError(
                f"{each.id} and {datasets[0].id} differ in their game, start, observation, wrappers or limit"
            )
    folder.parent.mkdir(parents=True, exist_ok=True)
    combined = minari.combine_datasets(datasets, dataset_id)
    behaviour = np.average([each["behaviour_score"] for each in scores], weights=list(map(len, datasets)))
    kept = {name: scores[0][name] for name in ("ref_min_score", "ref_max_score", "requirements")}
    combined.storage.update_metadata(kept | {"behaviour_score": float(behaviour), "num_episodes_average_score": 0})
    return combined


def _free_folder(dataset_id: str) -> Path:
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.storage import get_dataset_path

    try:
        parse_dataset_id(dataset_id)
    except (TypeError, ValueError):
        raise InputError(f"dataset_id must be like 'name-v0' or 'rodeo/name-v0', not {dataset_id!r:.60}") from None
    folder = get_dataset_path(dataset_id)
    if folder.exists():
        raise InputError(f"the dataset {dataset_id} exists; choose another version, or call minari.delete_dataset")
    return folder


def _remade(wrapped: WrappedEnv) -> gym.Env[Any, Any]:
    """A single env like the user's, made as `recover_environment` will make it."""
    if wrapped.limit is None:
        raise InputError("a dataset needs an env with a time limit; use gym.make, with `max_episode_steps=` if need be")
    if not isinstance(wrapped.action_space, gym.spaces.Discrete):
        raise InputError(f"a dataset of probabilities needs Discrete actions, not {wrapped.action_space}")
    kept = [
        type(layer).__name__ for layer in wrapped.active() if not is_normaliser(layer) and not is_vec_normalize(layer)
    ]
    setup, spec = wrapped.setup, wrapped.env.spec if wrapped.is_single else None
    if spec is None and (kept or setup.level_set):
        raise InputError(
            "this env has no spec from which a dataset could give it back; pass a single one from gym.make"
        )
    wrappers = tuple(wrapper for wrapper in (spec.additional_wrappers if spec else ()) if wrapper.name in kept)
    # One spelling for each env, since Minari combines only datasets whose specs are equal.
    if setup.level_set:
        name, keywords = "RodeoProcgen-v0", setup.level_set.keywords
    else:
        game = setup.observer.game
        corral = next((name for name in Corral.names() if Corral.load(name) == game.corral), list(game.corral.rows))
        name, keywords = "Rodeo-v0", {"corral": corral, **game.options}
        keywords |= {"observation": setup.observer.kind, "random_start": setup.starts.random}
    if spec is None or spec.entry_point == gym.spec(name).entry_point:  # and not a subclass of the user's
        spec = replace(gym.spec(name), kwargs=keywords, reward_threshold=None)
    kwargs = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    spec = replace(spec, kwargs=kwargs, max_episode_steps=wrapped.limit, additional_wrappers=wrappers)
    try:
        return gym.make(EnvSpec.from_json(spec.to_json()))
    except (TypeError, ValueError, AttributeError, ImportError) as error:
        raise InputError(
            f"a dataset could not give this env back ({error}); each wrapper must be importable, and record plain "
            "arguments with `gym.utils.RecordConstructorArgs`. Or do the wrapper's work inside the policy"
        ) from error


def _random_return(env: Any, limit: int) -> float:
    count, game = int(env.action_space.n), env.unwrapped.game
    if not env.unwrapped.level_set:
        return evaluate(env, np.broadcast_to(1 / count, (game.n_states, count)), limit=limit).expected_return
    return evaluate(env, lambda observation: np.full(count, 1 / count), limit=limit, batched=False).expected_return


def _episodes(actor: Actor, recorded: Any, episodes: int, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    """The fields of each `EpisodeBuffer`. The policy plays on the user's env, and the dataset's own env follows."""
    env, base, space = actor.env, recorded.unwrapped, recorded.action_space
    for _ in range(episodes):
        seed = int(rng.integers(2**31))
        observation, info = recorded.reset(seed=seed)
        observations, infos, steps = [copy.deepcopy(observation)], [info | {"state": base.state}], []
        for answers, chosen, _ in play(actor, seed):
            infos[-1]["action_probabilities"] = as_probabilities(np.array(answers[:1]), space.n)[0]
            [action] = env.members(space, chosen, 1)
            observation, reward, terminated, truncated, info = recorded.step(action)
            if reward != -1 - CRUSH_COST * (base.state == base.game.n_states):
                raise InputError("a wrapper changes the rewards, and the reference scores are in the game's own")
            observations.append(copy.deepcopy(observation))
            infos.append(info | {"state": base.state, "action_probabilities": np.zeros(space.n)})
            steps.append((action, reward, terminated, truncated))
            if env.episodes[0].is_over:
                break
        if [info["state"] for info in infos[:-1]] != env.episodes[0].states():
            raise InputError(
                "the env that a dataset would give back plays otherwise than this one; pass one from gym.make"
            )
        shared = [key for key in infos[0] if all(key in each for each in infos)]
        columns = map(np.array, zip(*steps, strict=True))
        yield {
            "seed": seed,
            "observations": stacked(recorded.observation_space, observations),
            "infos": stacked(None, [{key: each[key] for key in shared} for each in infos]),
            **dict(zip(("actions", "rewards", "terminations", "truncations"), columns, strict=True)),
        }
