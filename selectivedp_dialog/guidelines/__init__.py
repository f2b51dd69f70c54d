"""Steering a bot with "If x, then y" rules: DialGuide (Gupta et al. 2023)."""
