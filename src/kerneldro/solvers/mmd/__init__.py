"""Solvers for the MMD ball on a finite support."""
