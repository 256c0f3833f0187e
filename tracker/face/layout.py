"""Face regions, and the layout of the flat arrays that the analysis kernels share."""

import numpy as np

POINT_COUNT = 68
SHAPE_POINT_COUNT = 70
"""The 68 points, then the right and the left pupil."""

# A region is visible or hidden as a whole. The subject's left is towards +x.
RIGHT_EYE, LEFT_EYE, RIGHT_BROW, LEFT_BROW, MOUTH = range(5)
REGION_COUNT = 5
REGION_SPANS = np.array([(36, 42), (42, 48), (17, 22), (22, 27), (48, 68)])
"""The start and stop index of each region's points."""
POINT_REGIONS = np.repeat(
    [MOUTH, RIGHT_BROW, LEFT_BROW, MOUTH, RIGHT_EYE, LEFT_EYE, MOUTH], [17, 5, 5, 9, 6, 6, 20]
)
"""The region whose neutral estimate includes each point. The jaw line and the nose go with the mouth."""

# Offsets in a geometry row, which holds all that the pose solver finds for one face in one frame.
POSE = 0
"""6 values, as in `Pose`."""
VIEW_ROTATION = 6
"""(3, 3) from the head's axes to the image's x and y and the line of sight."""
SCALE = 15
"""Pixels per mm."""
ORIGIN = 16
"""The head's center in pixels."""
STRETCH = 18
"""The vector k of the perspective stretch I + k k^T of a face that is off the camera's axis."""
SLOPE = 20
"""x and y of the line of sight (x, y, 1) in the frame of the reported angles."""
HIDDEN = 22
"""1 for each region that is hidden, else 0."""
SHAPE = HIDDEN + REGION_COUNT
"""(70, 3) points in mm along the head's axes."""
GEOMETRY_SIZE = SHAPE + 3 * SHAPE_POINT_COUNT

# Offsets in a neutral vector. It starts with x and y of the 68 points, in mm from the population's mean.
NEUTRAL_VIEW = 2 * POINT_COUNT
"""x and y of the line of sight along the head's axes, in the frames that gave the neutral."""
NEUTRAL_UNCERTAINTY = NEUTRAL_VIEW + 2
"""For each region, from 0 (observed) to 1 (the population's mean)."""
NEUTRAL_SIZE = NEUTRAL_UNCERTAINTY + REGION_COUNT
