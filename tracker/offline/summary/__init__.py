"""Summaries of results: statistics for each person, events and the report."""
