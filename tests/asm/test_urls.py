from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asm.urls import REDACTED, redact_url


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("rtsp://admin:secret@cam.example:554/live", "rtsp://cam.example:554"),
        (" rtsp://admin:se@cret@cam.example", "rtsp://cam.example"),
        ("http://[::1]:8080/secret", "http://[::1]:8080"),
        ("http://cam.example?pwd=secret", "http://cam.example"),
        ("rtsp://admin:se/cr#et@cam.example/live", "rtsp://..."),
        ("rtsp://admin:secret/live", "rtsp://..."),
        ("rtsp:/admin:secret@cam.example", REDACTED),
        ("rtsp//cam.example/secret", REDACTED),
        ("admin:secret@cam.example/live", REDACTED),
        ("cam.example/user=admin_password=secret", REDACTED),
        (Path("https://cam.example/secret"), REDACTED),
    ],
)
def test_url_is_reduced_to_its_host_or_replaced(source, expected):
    assert redact_url(source) == expected


@pytest.mark.parametrize(
    "path",
    [
        "clip.mp4",
        "me@work/10:30.mp4",
        r"C:\Users\me@work\clip.mp4",
        "subject=3/clip.mp4",
        "http_logs/a.mp4",
        "0",
    ],
)
def test_ordinary_path_is_unchanged(path):
    assert redact_url(path) == path


def test_existing_file_keeps_its_name(tmp_path):
    (path := tmp_path / "q&a=1.mp4").touch()
    assert redact_url(path) == str(path)


@given(
    st.sampled_from(
        ["rtsp://", " rtsp://", "rtsp:/", "rtsp//", "rtsp:", "RTSP;//", "htp:/", "'http://", "//", ""]
    ),
    st.sampled_from(["admin:{}@cam/s", "admin:{}@cam:554", "cam/s?user=admin&password={}", "cam:80?t={}"]),
    st.text(max_size=4),
    st.text(max_size=4),
    st.sampled_from([str, Path]),
)
def test_password_never_appears(scheme, template, prefix, suffix, convert):
    assert "hunter2" not in redact_url(convert(scheme + template.format(f"{prefix}hunter2{suffix}")))
