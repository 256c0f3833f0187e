"""Synthetic faces with exact labels: a photograph's own textured mesh, turned or given another expression.

The labelling model fails beyond 50 degrees of yaw, and photographs seldom show a wink or a wide mouth.
"""

import cv2
import numpy as np

from asm.arrays import Doubles, Floats, Image, Indices
from asm.face68 import FACE68
from asm.jit import kernel, subkernel
from asm.sampling import clamp
from asm.training.array_store import ArrayStore
from asm.training.sample_source import TrainingSample, draw_index, get_mirror_order, mirror_sample
from tracker.models.face68_mesh import (
    INNER_LIPS,
    LIP_CENTERS,
    LOWER_LIDS,
    NON_EYE_POINTS,
    OVAL,
    UPPER_LIDS,
    FaceMesh,
)

# Three rings behind the face oval stand for hair, ears and neck. Each has a lateral scale, and y and z
# offsets in mm at the top, the sides and the chin.
_RINGS = (
    (1.1, (-22, 0, 3), (28, 25, 25)),
    (1.2, (-40, 0, 8), (70, 60, 50)),
    (1.22, (-45, 0, 80), (140, 115, 60)),
)
_OVAL_HEIGHTS = -80, 0, 88
_MAX_YAW = np.radians(95)
_MIN_PUPIL_GAP = 2.5  # mm between the lids, below which no pupil is seen
_MOVEMENTS = (
    *(("jawOpen",),) * 5,
    *(
        ("browDown",),
        ("browInnerUp",),
        ("browInnerUp", "browOuterUp"),
        ("browOuterUp",),
        ("browInnerUp", "browDown"),
    ),
    *(
        ("mouthPucker",),
        ("mouthFunnel",),
        ("mouthFrown",),
        ("mouthStretch",),
        ("mouthSmile",),
        ("mouthDimple",),
    ),
    *(("mouthLeft",), ("mouthRight",), ("jawLeft",), ("jawRight",), ("mouthUpperUp", "noseSneer")),
    *(("mouthLowerDown",), ("mouthShrugLower", "mouthShrugUpper"), ("mouthPress",)),
)


class FaceRenderer:
    def __init__(
        self,
        mesh: FaceMesh,
        images: ArrayStore,
        vertices: Floats,
        rotations: Floats,
        visible: Floats,
        deltas: dict[str, Doubles],
    ) -> None:
        """One row for each image: (478, 3) `vertices` in pixels, the head's rotation, and 70 visibilities.

        `deltas` are the displacements of the 68 points, in mm, by ARKit name.
        """
        self._mesh, self._images, self._visible, self._deltas = mesh, images, visible.astype(np.uint8), deltas
        self._rotations, self._centers = rotations, vertices.mean(axis=1)
        local = (vertices - self._centers[:, None]) @ rotations
        self._scales = np.einsum("nvd,vd->n", local, mesh.mean) / (mesh.mean**2).sum()
        local /= self._scales[:, None, None].astype(local.dtype)
        self._local = ArrayStore([local], np.float32)
        self.yaws = np.arcsin(rotations[:, 0, 2])
        lip_gaps = local[:, LIP_CENTERS[1], 1] - local[:, LIP_CENTERS[0], 1]
        self._by_lip_gap = np.argsort(lip_gaps)
        self._sorted_lip_gaps = lip_gaps[self._by_lip_gap]
        self._interpolation = mesh.build_interpolation()
        is_eye, is_mouth = mesh.get_eye_triangles(), mesh.select_triangles(INNER_LIPS)
        self._eyes, self._mouth = mesh.triangles[is_eye], mesh.triangles[is_mouth]
        self._skin = np.vstack([mesh.triangles[~is_eye & ~is_mouth], _triangulate_rings(len(mesh.mean))])

    def render_face(
        self, index: int, turns_head: bool, changes_expression: bool, rng: np.random.Generator
    ) -> TrainingSample:
        image, original = self._images[index], _add_rings(self._local[0][index].astype(float))
        deformed = original.copy()
        if changes_expression:
            deformed[: len(self._mesh.mean)] += self._draw_expression(original, rng)
        if turns_head:
            rotation, side = self._draw_rotation(index, rng), int(300 * self._scales[index])
            screen = self._scales[index] * (deformed * (1, 1, rng.uniform(0.95, 1.2))) @ rotation.T
            screen[:, :2] += side / 2 - screen[OVAL, :2].mean(axis=0)
            canvas = np.zeros((side, side), np.uint8)
        else:
            rotation, screen, canvas = self._rotations[index], self._project(index, deformed), image.copy()
        depth, texture = np.full(canvas.shape, np.inf, np.float32), self._project(index, original)
        _rasterize(canvas, depth, screen, image, texture, self._skin, 1.0)
        # Lids that close cover the eye: they do not compress it.
        lid_gaps, original_gaps = (
            shape[LOWER_LIDS[:, 3], 1] - shape[UPPER_LIDS[:, 3], 1] for shape in (deformed, original)
        )
        eye_texture = self._project(index, deformed) if (lid_gaps - original_gaps).sum() < 0 else texture
        _rasterize(canvas, depth, screen, image, eye_texture, self._eyes, 1.0)
        donor = self._choose_mouth_donor(index, original, deformed, rng)
        gain = (image.mean() + 1) / (self._images[donor].mean() + 1)
        donor_texture = self._project(donor, self._local[0][donor].astype(float))
        _rasterize(canvas, depth, screen, self._images[donor], donor_texture, self._mouth, gain)

        weights = np.append(np.ones(68, np.float32), (lid_gaps > _MIN_PUPIL_GAP).astype(np.float32))
        points = self._mesh.project_points(screen[: len(self._mesh.mean)], rotation)
        mask = None
        if turns_head:
            mask = np.asarray(
                cv2.erode(np.isfinite(depth) * np.uint8(255), np.ones((2, 2), np.uint8)), np.uint8
            )
            canvas = np.asarray(
                np.where(np.isfinite(depth), canvas, cv2.dilate(canvas, np.ones((3, 3), np.uint8)))
            )
        return TrainingSample(canvas, points, self._visible[index].astype(np.float32), weights, mask=mask)

    def _project(self, index: int, local: Doubles) -> Doubles:
        return self._scales[index] * local @ self._rotations[index].T + self._centers[index]

    def _draw_expression(self, shape: Doubles, rng: np.random.Generator) -> Doubles:
        points = np.zeros((68, 3))
        for movement in rng.integers(len(_MOVEMENTS), size=rng.integers(0, 4)):
            sides = rng.uniform(0.25, 1.0) * (np.ones(2) if rng.random() < 0.75 else rng.random(2))
            for name in _MOVEMENTS[movement]:
                pair = [self._deltas[name + side] for side in ("Left", "Right") if name not in self._deltas]
                points += np.tensordot(sides, pair, 1) if pair else sides[0] * self._deltas[name]
        lip_gap, change = np.diff(shape[LIP_CENTERS, 1])[0], points[66, 1] - points[62, 1]
        if change:  # the lips neither cross nor part beyond what a jaw can do
            points *= np.clip((np.clip(lip_gap + change, min(lip_gap, 0), 55) - lip_gap) / change, 0.3, 1)
        closure = np.full(2, np.clip(rng.choice([0.0, 1.0, rng.uniform(-0.35, 1.0), rng.random()]), -1, 1))
        if rng.random() < 0.25:
            closure[rng.integers(2)] *= 0.4 * rng.random()
        lids = closure[:, None, None] * (shape[LOWER_LIDS] - shape[UPPER_LIDS])
        upper_fraction = rng.uniform(0.7, 0.95)
        lid_moves = np.vstack([upper_fraction * lids, (upper_fraction - 1) * lids]).reshape(-1, 3)
        return self._interpolation @ np.vstack([points[NON_EYE_POINTS], lid_moves])

    def _draw_rotation(self, index: int, rng: np.random.Generator) -> Doubles:
        """Turn further the same way, since the photograph has no texture for its far side."""
        yaw = self.yaws[index]
        added_yaw = np.sign(yaw) * rng.uniform(0, 1) ** 0.7 * min(_MAX_YAW - abs(yaw), 1.25)
        pitch = rng.normal(0, 0.3 if abs(added_yaw) < 0.6 else 0.17)
        turn, nod = (cv2.Rodrigues(np.array(vector))[0] for vector in ((0, added_yaw, 0.0), (pitch, 0, 0.0)))
        return turn @ self._rotations[index] @ nod

    def _choose_mouth_donor(
        self, index: int, original: Doubles, deformed: Doubles, rng: np.random.Generator
    ) -> int:
        """A mouth that opens takes its teeth and tongue from a face whose lips are about as far apart."""
        before, after = (np.diff(shape[LIP_CENTERS, 1])[0] for shape in (original, deformed))
        if after < max(1.3 * before, 2):
            return index
        rank = np.searchsorted(self._sorted_lip_gaps, max(after, 5)) - rng.integers(1, 40)
        return int(self._by_lip_gap[max(rank, 0)])


class RenderedSource:
    def __init__(self, renderer: FaceRenderer, frequencies: Doubles, turns_head: bool) -> None:
        self._renderer, self._turns_head = renderer, turns_head
        self._cumulative, self._mirror_order = np.cumsum(frequencies), get_mirror_order(FACE68, 70)

    def draw_sample(self, rng: np.random.Generator) -> TrainingSample:
        changes_expression = not self._turns_head or rng.random() < 0.25
        sample = self._renderer.render_face(
            draw_index(self._cumulative, rng), self._turns_head, changes_expression, rng
        )
        return mirror_sample(sample, self._mirror_order) if rng.random() < 0.5 else sample


def _add_rings(vertices: Doubles) -> Doubles:
    oval, rings = vertices[OVAL], []
    for lateral_scale, *offsets in _RINGS:
        down, back = (np.interp(oval[:, 1], _OVAL_HEIGHTS, offset) for offset in offsets)
        rings.append(np.column_stack([lateral_scale * oval[:, 0], oval[:, 1] + down, oval[:, 2] + back]))
    return np.vstack([vertices, *rings])


def _triangulate_rings(vertex_count: int) -> Indices:
    rings = np.vstack([OVAL, vertex_count + np.arange(len(_RINGS) * len(OVAL)).reshape(len(_RINGS), -1)])
    following = np.roll(rings, -1, axis=1)
    halves = (rings[:-1], following[:-1], rings[1:]), (following[:-1], following[1:], rings[1:])
    return np.vstack([np.stack(corners, axis=-1).reshape(-1, 3) for corners in halves])


@subkernel
def _fold_coordinate(value: float, limit: float) -> float:
    """Reflect at the image's border, stretched so that the reflection shows no second face."""
    return clamp(max(min(value, limit - 0.2 * (value - limit)), -0.2 * value), 0.0, limit)


@kernel
def _rasterize(
    canvas: Image,
    depth: Floats,
    screen: Doubles,
    image: Image,
    texture: Doubles,
    triangles: Indices,
    gain: float,
) -> None:
    """Draw depth-tested triangles at `screen` positions, from `texture` positions in `image`."""
    last_x, last_y = image.shape[1] - 1.001, image.shape[0] - 1.001
    for triangle in range(len(triangles)):
        i, j, k = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        x0, y0, x1, y1, x2, y2 = (
            screen[i, 0],
            screen[i, 1],
            screen[j, 0],
            screen[j, 1],
            screen[k, 0],
            screen[k, 1],
        )
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if abs(area) < 1e-6:
            continue
        for y in range(max(int(min(y0, y1, y2)), 0), min(int(max(y0, y1, y2)) + 1, canvas.shape[0])):
            for x in range(max(int(min(x0, x1, x2)), 0), min(int(max(x0, x1, x2)) + 1, canvas.shape[1])):
                b = ((x - x0) * (y2 - y0) - (x2 - x0) * (y - y0)) / area
                c = ((x1 - x0) * (y - y0) - (x - x0) * (y1 - y0)) / area
                a = 1 - b - c
                z = a * screen[i, 2] + b * screen[j, 2] + c * screen[k, 2]
                if min(a, b, c) < -1e-6 or z >= depth[y, x]:
                    continue
                u = _fold_coordinate(a * texture[i, 0] + b * texture[j, 0] + c * texture[k, 0], last_x)
                v = _fold_coordinate(a * texture[i, 1] + b * texture[j, 1] + c * texture[k, 1], last_y)
                column, row = int(u), int(v)
                upper = image[row, column] * (column + 1 - u) + image[row, column + 1] * (u - column)
                lower = image[row + 1, column] * (column + 1 - u) + image[row + 1, column + 1] * (u - column)
                depth[y, x], canvas[y, x] = z, min(gain * (upper + (v - row) * (lower - upper)) + 0.5, 255.0)
