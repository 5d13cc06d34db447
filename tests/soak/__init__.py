"""Solve seeded awkward problems, and check each answer with code that shares nothing with ours."""
