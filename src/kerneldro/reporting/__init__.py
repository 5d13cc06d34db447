"""What a person reads: figures, LaTeX tables, the overview page and the terminal."""
