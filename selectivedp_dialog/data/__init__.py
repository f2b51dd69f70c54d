"""Conversations: reading them, and their detected, redacted and screened views."""
