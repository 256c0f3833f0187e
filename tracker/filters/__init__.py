"""Stage 2: raw fits to filtered points."""
