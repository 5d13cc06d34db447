"""What needs to know every experiment: the whole configuration, and the list of targets."""
