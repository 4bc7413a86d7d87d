"""Deciding conditions under assumptions, within a budget of work."""
