"""What the workflow needs around the mathematics: settings, jobs, stored tables and their page."""
