"""Training a bot's parts through the core, on one ledger."""
