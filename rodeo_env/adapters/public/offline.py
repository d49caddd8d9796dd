"""Minari datasets that keep the behaviour policy's probabilities and carry exact reference scores."""

import copy
import shutil
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.calling.actor_setup import make_seeded_actor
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

# The keywords of Minari's that a user may pass on.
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
    episodes = whole_number("episodes", episodes, 1)
    rng = np.random.default_rng(whole_number("seed", seed))
    _require_text(metadata)
    folder = _free_folder(dataset_id)
    wrapped = WrappedEnv(env)

    with closing(_make_dataset_env(wrapped)) as dataset_env:
        report = evaluate(env, policy, deterministic=deterministic, batched=batched, reset=reset)
        random_return = _random_return(dataset_env, report.limit)
        with borrowed(wrapped, wrapped.limit, policy) as lent:
            actor, _ = make_seeded_actor(lent, policy, CallOptions(deterministic, batched, reset), seed)
            buffers = []
            for _ in range(episodes):
                episode_seed = int(rng.integers(2**31))
                buffers.append(EpisodeBuffer(**_record_episode(actor, dataset_env, episode_seed)))
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", r"`\w+` is set to None")
                dataset = minari.create_dataset_from_buffers(
                    dataset_id,
                    buffers,
                    dataset_env,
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


def combine_datasets(datasets: Sequence["MinariDataset"], dataset_id: str) -> "MinariDataset":
    """Join datasets of one env. Minari's own function of this name drops the reference scores, and this keeps them.

    Args:
        datasets: Datasets that `record_dataset` made, or parts of them.
        dataset_id: Minari's name for the new one.

    Returns:
        The new dataset. Its `behaviour_score` is the mean of theirs, weighted by their episodes.

    Raises:
        ValueError: They are not of one game, start, observation and time limit, or the id is taken.
    """
    import minari

    folder = _free_folder(dataset_id)
    all_metadata = [dataset.storage.metadata for dataset in datasets]
    if not all_metadata or not all("behaviour_score" in metadata for metadata in all_metadata):
        raise InputError("give one or more datasets that `record_dataset` made")

    # An earlier Rodeo kept the user's spelling of the spec, so copies of the datasets are given the standard one.
    datasets = [copy.copy(dataset) for dataset in datasets]
    first = datasets[0]
    for dataset in datasets:
        recovered = WrappedEnv(dataset.recover_environment())
        dataset._env_spec = _make_dataset_env(recovered).spec
        if dataset.env_spec != first.env_spec:
            raise InputError(f"{dataset.id} and {first.id} differ in their game, start, observation, wrappers or limit")

    folder.parent.mkdir(parents=True, exist_ok=True)
    combined = minari.combine_datasets(datasets, dataset_id)
    behaviour_scores = [metadata["behaviour_score"] for metadata in all_metadata]
    episode_counts = [len(dataset) for dataset in datasets]
    new_metadata = {name: all_metadata[0][name] for name in ("ref_min_score", "ref_max_score", "requirements")}
    new_metadata["behaviour_score"] = float(np.average(behaviour_scores, weights=episode_counts))
    new_metadata["num_episodes_average_score"] = 0
    combined.storage.update_metadata(new_metadata)
    return combined


def _require_text(metadata: dict[str, Any]) -> None:
    """Refuse metadata that is not a string. The authors and their addresses may also be sets of strings."""
    for name, value in metadata.items():
        if value is None:
            continue
        is_set_of_authors = name.startswith("author") and isinstance(value, set)
        items = value if is_set_of_authors else [value]
        if not all(isinstance(item, str) for item in items):
            raise InputError(f"{name} must be a string, not {value!r:.60}")


def _free_folder(dataset_id: str) -> Path:
    """Return the folder that a new dataset will have, and refuse an id that is malformed or taken."""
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


def _make_dataset_env(wrapped: WrappedEnv) -> gym.Env[Any, Any]:
    """Make a single env like the user's, in the way that the dataset's `recover_environment` will make it."""
    if wrapped.limit is None:
        raise InputError("a dataset needs an env with a time limit; use gym.make, with `max_episode_steps=` if need be")
    if not isinstance(wrapped.action_space, gym.spaces.Discrete):
        raise InputError(f"a dataset of probabilities needs Discrete actions, not {wrapped.action_space}")
    spec = _dataset_spec(wrapped)
    try:
        return gym.make(EnvSpec.from_json(spec.to_json()))
    except (TypeError, ValueError, AttributeError, ImportError) as error:
        raise InputError(
            f"a dataset could not recreate this env ({error}); each wrapper must be importable, and record plain "
            "arguments with `gym.utils.RecordConstructorArgs`. Or do the wrapper's work inside the policy"
        ) from error


def _dataset_spec(wrapped: WrappedEnv) -> EnvSpec:
    """Return the env's spec with its time limit, and with only the wrappers that change observations or actions."""
    kept_layers = [layer for layer in wrapped.active() if not is_normaliser(layer) and not is_vec_normalize(layer)]
    kept_names = [type(layer).__name__ for layer in kept_layers]
    spec = wrapped.env.spec if wrapped.is_single else None
    if spec is None and (kept_names or wrapped.setup.level_set):
        raise InputError("this env has no spec from which a dataset could recreate it; pass a single env from gym.make")
    all_wrappers = spec.additional_wrappers if spec else ()
    wrappers = tuple(wrapper for wrapper in all_wrappers if wrapper.name in kept_names)

    env_id, keywords = _standard_spelling(wrapped)
    if spec is None or spec.entry_point == gym.spec(env_id).entry_point:  # a user's subclass keeps its own spec
        spec = replace(gym.spec(env_id), kwargs=keywords, reward_threshold=None)
    kwargs = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    return replace(spec, kwargs=kwargs, max_episode_steps=wrapped.limit, additional_wrappers=wrappers)


def _standard_spelling(wrapped: WrappedEnv) -> tuple[str, dict[str, Any]]:
    """Return the id and the keywords that make this bare env.

    Each env has just one such pair, since Minari combines only datasets whose specs are equal.
    """
    setup = wrapped.setup
    if setup.level_set:
        return "RodeoProcgen-v0", setup.level_set.keywords
    game = setup.observer.game
    keywords = {
        "corral": _name_or_rows(game.corral),
        **game.options,
        "observation": setup.observer.kind,
        "random_start": setup.starts.random,
    }
    return "Rodeo-v0", keywords


def _name_or_rows(corral: Corral) -> str | list[str]:
    """Return the name of the built-in corral that equals this one, or its rows if there is none."""
    for name in Corral.names():
        if Corral.load(name) == corral:
            return name
    return list(corral.rows)


def _random_return(env: Any, limit: int | None) -> float:
    """Return the exact mean return of the policy that picks among all of the env's actions uniformly."""
    n_actions = int(env.action_space.n)
    if env.unwrapped.level_set:
        report = evaluate(env, lambda observation: np.full(n_actions, 1 / n_actions), limit=limit, batched=False)
    else:
        table = np.broadcast_to(1 / n_actions, (env.unwrapped.game.n_states, n_actions))
        report = evaluate(env, table, limit=limit)
    return report.expected_return


def _record_episode(actor: Actor, dataset_env: Any, seed: int) -> dict[str, Any]:
    """Play one episode, and return the fields of its `EpisodeBuffer`.

    The policy plays on the user's env. The dataset's own env is given the same seed and actions, and is recorded.
    An `InputError` is raised if its rewards are not the game's, or if the two envs pass through different states.
    """
    user_env = actor.env
    bare_env = dataset_env.unwrapped
    action_space = dataset_env.action_space
    observation, info = dataset_env.reset(seed=seed)
    observations = [copy.deepcopy(observation)]
    infos = [info | {"state": bare_env.state}]
    actions = []
    rewards = []
    terminations = []
    truncations = []

    for answers, chosen, _ in play(actor, seed):
        infos[-1]["action_probabilities"] = as_probabilities(np.array(answers[:1]), action_space.n)[0]
        [action] = user_env.members(action_space, chosen, 1)
        observation, reward, terminated, truncated, info = dataset_env.step(action)
        is_crushed = bare_env.state == bare_env.game.n_states  # the crush is numbered after all the others
        if reward != -1 - CRUSH_COST * is_crushed:
            raise InputError(
                "a wrapper changes the rewards, but the reference scores use the game's own; pass the env without it"
            )
        observations.append(copy.deepcopy(observation))
        infos.append(info | {"state": bare_env.state, "action_probabilities": np.zeros(action_space.n)})
        actions.append(action)
        rewards.append(reward)
        terminations.append(terminated)
        truncations.append(truncated)
        if user_env.episodes[0].is_over:
            break

    recorded_states = [info["state"] for info in infos[:-1]]
    if recorded_states != user_env.episodes[0].states():
        raise InputError(
            "the env that a dataset would recreate behaves differently from this one; pass an env from gym.make"
        )
    return {
        "seed": seed,
        "observations": stacked(dataset_env.observation_space, observations),
        "infos": _stack_infos(infos),
        "actions": np.array(actions),
        "rewards": np.array(rewards),
        "terminations": np.array(terminations),
        "truncations": np.array(truncations),
    }


def _stack_infos(infos: list[dict[str, Any]]) -> dict[str, Any]:
    """Stack an episode's infos into one array for each key that all of them have."""
    shared_keys = [key for key in infos[0] if all(key in info for info in infos)]
    rows = [{key: info[key] for key in shared_keys} for info in infos]
    return stacked(None, rows)
