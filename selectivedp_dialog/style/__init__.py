"""Learning how one user likes things said: SPoT and RankBoost (Mairesse and Walker 2005)."""
