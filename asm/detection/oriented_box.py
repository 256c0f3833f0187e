"""A detector's box that also gives the object's roll."""

from typing import Any, Self

from asm.geometry import Box


class OrientedBox(Box):
    """The box that the object would have if it were upright. It unpacks to the five fields of a `Box`."""

    direction: complex = 0j
    """cos + i sin of the roll, clockwise on screen. It is shorter the less certain the roll is."""

    @classmethod
    def from_box(cls, box: Box, direction: complex) -> Self:
        oriented = cls(*box)
        oriented.direction = direction
        return oriented

    def _replace(self, **changes: Any) -> Self:
        return self.from_box(Box(*self)._replace(**changes), self.direction)
