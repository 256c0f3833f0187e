"""Trainers of the profile and boosted appearances."""
