"""Replies that draw on a background story: PABST (Majumder et al. 2021)."""
