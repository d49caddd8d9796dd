policy = lambda cells: 4
