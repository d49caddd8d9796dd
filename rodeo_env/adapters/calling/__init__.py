"""Tools to call a user's policy, whatever form it has. They also use the terms that `reading` defines.

Terms:
    agent: The object that the user passed: a model, a function, a table, a dict or a `Solution`.
    policy: The agent in one of two standard forms, `ByState` or `ByObservation` (`policies.py`).
    trusted policy: One that is known to take batches and to depend on each observation alone, such as a table or a
        stock Stable-Baselines3 model. Any other has to be tested for memory and for sampling.
    timed policy: One that depends on the rounds that are left before the time limit.
    actor: A policy together with the borrowed env that it plays on, and all else that is needed to call it
        (`actor.py`). `actor_setup.py` makes one.
    plain play: The ordinary loop of reset, act and step, which defines every score (`play.py`).
    query: A call of the policy about chosen states, outside any episode (`queries.py`).
    query mode: How a query is made: by resetting the env to each state, or more quickly with observations that were
        made beforehand. `batch_detection.py` chooses it.
"""
