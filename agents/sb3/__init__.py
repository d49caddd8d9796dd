"""The agents that train a network with Stable-Baselines3. They need the extra `train`."""
