"""The trainer of the regression appearance."""
