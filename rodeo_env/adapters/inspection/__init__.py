"""Look at what a user's objects refer to, in order to record a run or to refuse it."""
