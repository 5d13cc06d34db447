"""Uncertain least squares (Zhu et al., 2021). It uses only the public API, as an example."""
