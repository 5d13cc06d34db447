"""MMD-DRO over every distribution on a box: find the points that matter, then prove the rest."""
