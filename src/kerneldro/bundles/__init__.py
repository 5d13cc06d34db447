"""One zip of results for a referee, and the check of it."""
