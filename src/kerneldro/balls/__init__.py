"""Sets of distributions around the data, one distance a file."""
