"""What a person reads: figures and LaTeX tables."""
