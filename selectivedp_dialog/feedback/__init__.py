"""Learning from sparse ratings and written feedback: JUICER (Shi et al. 2022)."""
