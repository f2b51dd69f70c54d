"""The parts that every bot has: they keep it discreet and honest."""
