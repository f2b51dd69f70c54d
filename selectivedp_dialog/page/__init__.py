"""The local page, on which people chat with a bot or compare two."""
