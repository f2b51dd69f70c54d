"""Steering a bot with "If x, then y" rules that need no retraining: DialGuide (Gupta et al. 2023)."""
