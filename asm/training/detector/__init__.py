"""The trainer of the CNN detector."""
