"""Tools to build a policy's Markov chain, and to check it against plain play.

An exact score is true only if the policy and the wrappers depend on the present state alone. Code cannot be seen to
have that property, so it is tested, and whatever fails a test is refused with a `NotExactError`.

Terms, besides those that `reading` and `calling` define:
    chain: The Markov chain of a policy on a game, with the probability of each move in each state that it can reach.
    move: What the robot really does. It differs from the action where that is blocked.
    opening: The first few rounds of plain play, which are checked before the chain is built.
    mismatch: A state in which the policy has been seen to make two different moves.

`chains.py` has the steps in order. `verification.py` tests the policy, `env_checks.py` and `entering.py` test the
wrappers, and `refusals.py` words the error for a mismatch.
"""
