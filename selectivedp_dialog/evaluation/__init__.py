"""How good a bot is: by measurement, and by people's ratings. All is outside the guarantee."""
