"""Uncertain least squares (Zhu et al., 2021), as a study."""
