"""Figure 2 of Zeng and Lam (2022): the excess risk of ERM and MMD-DRO."""
