"""Topology of the 478-vertex face mesh of the open labels, and linear maps over it."""

from dataclasses import dataclass

import numpy as np

from asm.arrays import Doubles, Indices

SURFACE_VERTEX_COUNT = 468
PUPILS = [468, 473]
OVAL = [
    *(10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377),
    *(152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109),
]
# For the right eye and the left: the two corners, then the lids' vertices in facing pairs.
EYE_CORNERS = np.array([[33, 133], [263, 362]])
UPPER_LIDS = np.array([[246, 161, 160, 159, 158, 157, 173], [466, 388, 387, 386, 385, 384, 398]])
LOWER_LIDS = np.array([[7, 163, 144, 145, 153, 154, 155], [249, 390, 373, 374, 380, 381, 382]])
INNER_LIPS = [78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308, 415, 310, 311, 312, 13, 82, 81, 80, 191]
LIP_CENTERS = 13, 14
NON_EYE_POINTS = [*range(36), *range(48, 68)]

_LIP_SPANS = (
    (60, 67, (95, 88, 178)),
    (64, 65, (324, 318, 402)),
    (60, 61, (191, 80, 81)),
    (64, 63, (415, 310, 311)),
)
_FOREHEAD = [10, 338, 297, 332, 284, 54, 103, 67, 109]


@dataclass(frozen=True, eq=False)
class FaceMesh:
    mean: Doubles
    """(478, 3) mm in the head's frame."""
    triangles: Indices
    point_table: Doubles
    """(68, 478): the points as weighted sums of vertices."""
    jaw_candidates: Doubles
    """(17, k, 478): the positions on the cheek that each jaw point may take when the head turns."""

    def select_triangles(self, vertices: np.ndarray | list[int]) -> np.ndarray:
        """The mask of the triangles that lie within a set of vertices."""
        return np.isin(self.triangles, vertices).all(axis=1)

    def get_eye_triangles(self) -> np.ndarray:
        return self.select_triangles(np.hstack([EYE_CORNERS, UPPER_LIDS, LOWER_LIDS]))

    def project_points(self, vertices: Doubles, rotation: Doubles) -> Doubles:
        """(70, 2): the 68 points, with the jaw line on the silhouette, then the pupils."""
        points = np.vstack([self.point_table @ vertices[:, :2], vertices[PUPILS, :2]])
        candidates = (self.jaw_candidates.reshape(-1, len(vertices)) @ vertices[:, :2]).reshape(17, -1, 2)
        outward = candidates @ (rotation[1, 1], -rotation[0, 1]) * np.sign(np.arange(17) - 8)[:, None]
        is_chin = np.arange(17)[:, None] == 8
        points[:17] = np.where(is_chin, points[:17], candidates[np.arange(17), outward.argmax(axis=1)])
        return points

    def build_interpolation(self) -> Doubles:
        """The smoothest displacement of all vertices for given ones of NON_EYE_POINTS and both lids.

        Smoothness is measured along the skin, so the lips and the lids can part.
        """
        skin = self.triangles[~self.get_eye_triangles() & ~self.select_triangles(INNER_LIPS)]
        count = len(self.mean)
        adjacency = np.zeros((count, count))
        first, second = skin.ravel(), np.roll(skin, 1, axis=1).ravel()
        adjacency[first, second] = 1 / np.linalg.norm(self.mean[first] - self.mean[second], axis=1)
        adjacency = np.maximum(adjacency, adjacency.T)
        laplacian, identity = np.diag(adjacency.sum(axis=1)) - adjacency, np.eye(count)
        driven = np.vstack(
            [self.point_table[NON_EYE_POINTS], identity[UPPER_LIDS.ravel()], identity[LOWER_LIDS.ravel()]]
        )
        # Between a mouth corner and the lip's nearest point, the lip follows an ellipse.
        lips, inputs = [vertex for _, _, vertices in _LIP_SPANS for vertex in vertices], np.eye(len(driven))
        mixtures = [
            (1 - weight) * inputs[NON_EYE_POINTS.index(corner)] + weight * inputs[NON_EYE_POINTS.index(point)]
            for corner, point, _ in _LIP_SPANS
            for weight in (0.55, 0.8, 0.93)
        ]
        driven, inputs = np.vstack([driven, identity[lips]]), np.vstack([inputs, mixtures])
        fixed = identity[[*_FOREHEAD, *EYE_CORNERS.ravel(), *range(SURFACE_VERTEX_COUNT, count)]]
        energy = laplacian @ laplacian + 0.3 * laplacian + 1e3 * (driven.T @ driven + fixed.T @ fixed)
        return np.linalg.solve(energy, 1e3 * driven.T @ inputs)
