from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.media.timestamps import TimestampNormalizer


def normalize_timestamps(timestamps):
    normalizer = TimestampNormalizer(0.1)
    return [
        normalizer.normalize(current, 0, following) for current, following in pairwise([*timestamps, None])
    ]


@given(st.lists(st.none() | st.floats(-1e5, 1e5), min_size=1))
def test_times_start_at_zero_and_increase(timestamps):
    times = normalize_timestamps(timestamps)
    assert times[0] == 0 and (np.diff(times) > 0).all()


@given(st.floats(-1e5, 1e5), st.lists(st.floats(1e-4, 1e3)))
def test_increasing_timestamps_are_only_shifted(origin, intervals):
    expected = np.cumsum([0, *intervals])
    np.testing.assert_allclose(normalize_timestamps((origin + expected).tolist()), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("timestamps", "expected"),
    [
        ([5, 5.1, None, 5.3], [0, 0.1, 0.2, 0.3]),
        ([5, 5.1, 1, 1.3], [0, 0.1, 0.2, 0.5]),
        ([0, 0, 0], [0, 0.1, 0.2]),
        ([0, 0.1, 0.1, 0.1, 0.2, 0.3], [0, 0.1, 0.101, 0.1505, 0.2, 0.3]),
        ([0, 0.1, 999, 0.3, -999, 0.5], [0, 0.1, 0.2, 0.3, 0.4, 0.5]),
    ],
)
def test_only_invalid_timestamps_are_repaired(timestamps, expected):
    assert normalize_timestamps(timestamps) == pytest.approx(expected)
