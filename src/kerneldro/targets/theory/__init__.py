"""Zeng and Lam's theorems, as experiments on distributions whose distances are known exactly."""
