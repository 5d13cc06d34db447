"""The pipeline's steps: per experiment, run trials, summarise and plot."""
