"""Frames, timestamps, pixel formats and encoding."""
