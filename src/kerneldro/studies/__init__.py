"""`Study`, its one trial loop, and the bundled problems."""
