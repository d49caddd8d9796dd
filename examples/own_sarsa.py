"""Tabular SARSA as an agent of your own: rodeo compare --corral small --agents examples/own_sarsa.py q-learning"""

import numpy as np

observation = "index"  # Rodeo reads this, and gives the agent an env that numbers its states
batched = True  # `predict` also takes an array of states, so it can be scored in large batches

DISCOUNT = 0.99
EPSILON = 0.05
LEARNING_RATE = 0.2


class Sarsa:
    """A table of action values, learned on-policy."""

    def __init__(self, env, seed):
        self.env = env
        self.rng = np.random.default_rng(seed)
        self.q = np.zeros((env.observation_space.n, env.action_space.n))

    def predict(self, state):
        """Return the greedy action for a state, or for each of an array of states."""
        return self.q[state].argmax(axis=-1)

    def explore(self, state):
        """Return an ε-greedy action."""
        if self.rng.random() < EPSILON:
            return self.env.action_space.sample()
        return self.predict(state)

    def learn(self, steps):
        """Train for this many steps, from a new episode."""
        done = True
        for _ in range(steps):
            if done:
                state, _ = self.env.reset()
                action = self.explore(state)
            next_state, reward, terminated, truncated, _ = self.env.step(action)
            next_action = self.explore(next_state)
            next_value = 0 if terminated else self.q[next_state, next_action]
            target = reward + DISCOUNT * next_value
            self.q[state, action] += LEARNING_RATE * (target - self.q[state, action])
            state = next_state
            action = next_action
            done = terminated or truncated


policy = Sarsa
