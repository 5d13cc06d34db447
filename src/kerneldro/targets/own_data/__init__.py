"""ERM and each ball, compared on a table of the user's."""
