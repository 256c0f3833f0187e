"""The built-in scheme of the 68 face points."""

from asm.scheme import Part, Scheme


def _create_part(name: str, first: int, last: int, closed: bool = False) -> Part:
    return Part(name, tuple(range(first, last + 1)), closed)


def _pair_inward(*ranges: tuple[int, int]) -> tuple[tuple[int, int], ...]:
    """Pair the indices of each inclusive range from its two ends inward."""
    return tuple((first + k, last - k) for first, last in ranges for k in range((last - first + 1) // 2))


_EYES = _create_part("right eye", 36, 41, closed=True), _create_part("left eye", 42, 47, closed=True)

FACE68 = Scheme(
    point_count=68,
    name="face68",
    parts=(
        _create_part("jaw", 0, 16),
        _create_part("right brow", 17, 21),
        _create_part("left brow", 22, 26),
        _create_part("nose bridge", 27, 30),
        _create_part("nose base", 31, 35),
        *_EYES,
        _create_part("outer lips", 48, 59, closed=True),
        _create_part("inner lips", 60, 67, closed=True),
    ),
    mirror_pairs=(
        *_pair_inward((0, 16), (17, 26), (31, 35), (48, 54), (55, 59), (60, 64), (65, 67)),
        *((36, 45), (37, 44), (38, 43), (39, 42), (40, 47), (41, 46)),
    ),
    outer_corners=(36, 45),
    eye_centres=tuple(eye.indices for eye in _EYES),
    details=(*_EYES, _create_part("mouth", 48, 67)),
)
"""The iBUG points. Left and right are the subject's."""
