"""Check what a caller passes, match its labels, and print it back."""
