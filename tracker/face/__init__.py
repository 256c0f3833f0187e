"""Stage 3: head pose, expression, gaze, blinks and the 3-D surface, from the 68 points and the pupils."""
