"""Every method on every bundled problem."""
