"""One algorithm a file, and one certificate for all."""
