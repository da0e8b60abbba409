"""Takes a run's events: in the only process, or in the xdist controller."""
