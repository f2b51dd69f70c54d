"""Replies that lift the user's mood (Lubis et al. 2017, 2018)."""
