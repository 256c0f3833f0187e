import numpy as np
import pytest

from asm.files import WriteError
from tracker.offline import row_store
from tracker.offline.row_store import RowStore, build_row_type


@pytest.fixture(autouse=True)
def use_disk(monkeypatch):
    monkeypatch.setattr(row_store, "MAX_MEMORY_BYTES", 1000)


def fill_store(store, frames):
    for index, frame in enumerate(frames):
        store.append_row((frame, frame / 30, 640, 480, False, index, 0, 1.0, np.full((3, 2), index), 0, 1))


def test_rows_are_read_back_between_appends_and_leave_no_named_file(tmp_path):
    frames = np.repeat(np.arange(1, 301), np.random.default_rng(0).integers(1, 5, 300))
    store = RowStore(build_row_type(3, 0), tmp_path)
    fill_store(store, frames[:400])
    assert store.read_rows(7, 8)["points"].tolist() == [[[7, 7]] * 3]
    fill_store(store, frames[400:])
    assert store.read_rows(0, 10**6)["frame"].tolist() == frames.tolist()
    assert [len(rows) for rows in store.iter_frames(len(store))] == np.bincount(frames)[1:].tolist()
    assert [store.find_frame(frame) for frame in (0, 150, 999)] == np.searchsorted(
        frames, [0, 150, 999]
    ).tolist()
    assert list(tmp_path.iterdir()) == []
    store.close()


def test_write_error_names_the_directory(tmp_path):
    store = RowStore(build_row_type(3, 0), tmp_path / "missing")
    with pytest.raises(WriteError, match="missing: cannot store the fits"):
        fill_store(store, range(1000))
    store.close()
