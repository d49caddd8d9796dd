"""What the agents share: their base classes, their models and networks, and how they are saved."""
