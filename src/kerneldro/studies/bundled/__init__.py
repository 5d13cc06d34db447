"""The problems that come with kerneldro, one study a file."""
