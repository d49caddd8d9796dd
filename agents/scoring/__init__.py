"""Open any agent that a command can name, and score it exactly or by sampling."""
