"""The parts that the commands share: reading options, printing, progress and exit statuses."""
