"""Stage 1: frames to tracks with raw fits."""
