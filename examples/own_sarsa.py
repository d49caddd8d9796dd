"""Tabular SARSA as an agent of your own: rodeo compare --corral small --agents examples/own_sarsa.py q-learning"""

import numpy as np

observation = "index"


class Sarsa:
    def __init__(self, env, seed):
        self.env, self.rng = env, np.random.default_rng(seed)
        self.q = np.zeros((env.observation_space.n, env.action_space.n))

    def predict(self, state):
        return self.q[state].argmax(axis=-1)

    def explore(self, state):
        return self.env.action_space.sample() if self.rng.random() < 0.05 else self.predict(state)

    def learn(self, steps):
        ended = True
        for _ in range(steps):
            if ended:
                state = self.env.reset()[0]
                action = self.explore(state)
            onward, reward, terminated, truncated, _ = self.env.step(action)
            following, ended = self.explore(onward), terminated or truncated
            target = reward + (0 if terminated else 0.99 * self.q[onward, following])
            self.q[state, action] += 0.2 * (target - self.q[state, action])
            state, action = onward, following


policy = Sarsa
