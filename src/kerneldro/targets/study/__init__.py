"""A study as a target: its settings, jobs, summaries, figures and headline."""
