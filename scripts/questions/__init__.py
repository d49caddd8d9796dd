"""Behind `rodeo answers`: the figures that answer the seven questions, and their plots."""
