"""Rendering of results on frames."""
