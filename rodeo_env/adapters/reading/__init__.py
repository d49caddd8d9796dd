"""Tools to read a user's env through its wrappers, to play on it, and to find out what it shows in each state.

Terms:
    layer: One wrapper, vector env or base env in the stack that makes up the user's env.
    base env: The Rodeo env under all of the wrappers. It has hooks that report what happened in each round.
    member: One sub-environment of a vector env. A single env is treated as having one member.
    counted member: One whose episode is recorded. These are the first few, as many as the last reset asked for.
    remote env: A vector env whose members run in other processes.
    active layer: A layer that may change observations, actions or the rules, unlike one that only records.
    bare env: An env that has no active layer, so that it shows just what the base env does.
    bare action: The action that reaches the base env, once the wrappers have changed the policy's action.
    round: One turn of the game. A step of the env normally plays one, but a wrapper may play more, or none.
    answer: What a policy returns for one observation: an action, or the probability of each action.
    luck: The random number, in [0, 1), that decides the bull's move in a round.

There are three views of an env, each built on the one before:
    `WrappedEnv` describes the layers, and changes nothing.
    `BorrowedEnv` plays on the user's own env, which is set up for scoring and restored afterwards.
    `Probe` puts a borrowed env in chosen states, to learn what its wrappers do there.
"""
