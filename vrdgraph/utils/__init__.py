"""Helpers that are independent of scene graphs."""
