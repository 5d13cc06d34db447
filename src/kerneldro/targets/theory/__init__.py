"""Zeng and Lam's theorems, as experiments on laws whose distances are known exactly."""
