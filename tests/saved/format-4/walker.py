from pathlib import Path


def policy(env, steps):
    action = int(Path("action.txt").read_text())
    env.reset()
    env.step(0)
    return lambda cells: action
