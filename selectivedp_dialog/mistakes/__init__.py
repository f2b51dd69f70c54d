"""Catching a bot's own mistakes: Refine and Imitate (Shi et al. 2021) and AutoReply (2022)."""
