import pytest

from asm.provenance import compute_origin, mark_reproducible
from tracker.offline.summary.discovery import find_results


@pytest.fixture
def find_video(tmp_path):
    for name in ("clip.mp4", "a/clip.mp4", "b/clip.mov", "b/frames/1.png"):
        (path := tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def find_video(result_name, source_name=None):
        (result := tmp_path / "results" / result_name).parent.mkdir(parents=True, exist_ok=True)
        result.touch()
        if source_name:
            mark_reproducible(result, compute_origin(tmp_path / "videos" / source_name))
        video = find_results([result], tmp_path / "videos")[0].video
        return video.path and video.path.relative_to(tmp_path / "videos").as_posix(), video.warning

    return find_video


def test_recorded_source_takes_precedence_over_the_name(find_video):
    assert find_video("clip.mp4.csv", "a/clip.mp4") == ("a/clip.mp4", "")
    assert find_video("renamed.csv", "b/frames") == ("b/frames", "")


def test_result_without_a_record_is_matched_by_name_and_directories(find_video):
    assert find_video("b/clip.csv") == ("b/clip.mov", "")
    assert find_video("b/frames.jsonl") == ("b/frames", "")


def test_ambiguous_missing_and_moved_videos_are_reported(find_video):
    for name, expected_warning in (("clip.csv", "match its name"), ("other.csv", "no video named other")):
        path, warning = find_video(name)
        assert path is None and expected_warning in warning
    for path, warning in (find_video("b/clip.csv", "moved/clip.mov"), find_video("c/clip.mov.csv")):
        assert path == "b/clip.mov" and "matches only by name" in warning
