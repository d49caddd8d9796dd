from helper import ACTION


def policy(env, steps):
    env.reset()
    env.step(0)
    return lambda cells: ACTION
