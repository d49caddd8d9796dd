"""Looking at a user's object runs none of its code, whatever its attributes are called."""

import sys

import gymnasium as gym
import numpy as np
import pytest

from rodeo_agents.studies.planning.fingerprint import fingerprint
from rodeo_env import Game, diagnose, evaluate
from rodeo_env.envs import make_observer

GAME = Game("classic-5")


class Touchy:
    """Its methods have the names of tensors', models' and envs' methods."""

    def fail(self, *arguments):
        pytest.fail("a method of the user's was called")

    detach = item = critic = forward = get_env = get_vec_normalize_env = env_method = fail
    policy = requires_grad = property(fail)

    def __call__(self, cells, action_masks):
        return action_masks.argmax()


class Lazy:
    __slots__ = ()

    def __getattr__(self, name):
        if name in ("__dict__", "__wrapped__", "detach", "requires_grad"):
            pytest.fail(f"{name} was asked for")
        raise AttributeError(name)


def test_a_fingerprint_leaves_open_files_alone(tmp_path, capsys):
    with (tmp_path / "log.txt").open("w") as file:
        fingerprint(lambda cells, log=sys.stdout: 0)
        fingerprint(lambda cells: file.write(""))
        file.write("still open")
    print("still open")
    assert (tmp_path / "log.txt").read_text() == "still open"
    assert capsys.readouterr().out == "still open\n"


def test_no_method_is_called_for_its_name():
    assert fingerprint([Touchy(), Lazy()]) == fingerprint([Touchy(), Lazy()])
    agent = Touchy()
    agent.held = [Touchy(), Lazy()]
    expected = evaluate(GAME, lambda cells, action_masks: action_masks.argmax(), limit=50)
    assert evaluate(GAME, agent, limit=50) == expected
    assert diagnose(GAME, agent, critic=np.zeros(GAME.n_states), discount=0.9).critic_error > 0


def test_an_exact_agents_attribute_named_critic_is_not_called():
    class Exact(Touchy):
        def observer_for(self, game):
            return make_observer(game, "cells")

        def action_probabilities(self, observation, deterministic=False):
            return np.full((len(observation), 8), 1 / 8)

    with pytest.raises(ValueError, match="no critic"):
        diagnose(GAME, Exact())


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14 on")
def test_annotations_are_not_evaluated():
    def policy(observation: Undefined, action_masks: Undefined):  # noqa: F821
        return 2

    assert evaluate(gym.make("RodeoSmall-v0"), policy).capped_rounds == pytest.approx(151.4622651)
