"""Everything that needs a whole recording: the second pass, summaries and the report."""
