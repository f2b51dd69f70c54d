"""Persuasion strategies: recognising them, and choosing one for a user (Wang et al. 2019)."""
