from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from asm.files import resolve_input_path
from tracker.batch.discovery import InputPath
from tracker.batch.output_names import assign_output_names

COMPONENTS = st.sampled_from(["a", "A", "a.mp4", "a.mp4.mov", "a-1-1"])


def assign_names(*paths, assignments=None):
    return assign_output_names([InputPath(Path(path)) for path in paths], assignments or {})


def test_names_are_the_shortest_unique_ones():
    assert assign_names("a/x.mp4", "a/y.v2.mp4") == ["x", "y.v2"]
    assert assign_names("a/x.mp4", "b/x.mp4", "b/y.mp4") == ["a/x", "b/x", "y"]
    assert assign_names("a/x.mp4", "a/x.mov") == ["x.mp4", "x.mov"]
    assert assign_names("a/X.mp4", "b/x.mp4") == ["a/X", "b/x"]


def test_earlier_assignments_are_kept():
    assignments = {"x": resolve_input_path("a/x.mp4")}
    assert assign_names("a/x.mp4", "b/x.mp4", assignments=assignments) == ["x", "b/x"]
    assert assign_names("b/x.mp4", assignments=assignments) == ["x.mp4"]


@given(st.sets(st.lists(COMPONENTS, min_size=1, max_size=3).map("/".join)))
def test_names_never_collide_or_leave_the_directory(paths):
    names = assign_names(*(f"/{path}" for path in sorted(paths)))
    assert len({name.casefold() for name in names}) == len(paths)
    assert not any(Path(name).is_absolute() or ".." in Path(name).parts for name in names)
