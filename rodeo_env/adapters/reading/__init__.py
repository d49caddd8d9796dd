"""Read a user's env through its wrappers, borrow it, and find out what it shows in each state."""
