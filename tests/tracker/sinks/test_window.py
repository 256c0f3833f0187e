"""These run in subprocesses, since the import order matters."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.live import (
    NO_DISPLAY,
    TIMEOUT_SECONDS,
    build_environment,
    focus_window,
    virtual_display,
    xdotool,
)

ROOT = Path(__file__).parents[3]
PROGRAM = """
import {imports}, time
from tests.support.live import StubTracker, make_frame_and_result
from tracker.sinks.window import Window, pygame

tracker, previous_state = StubTracker(), None
with Window(tracker, name="test", mirrored=True) as window:
    window.overlay.layers ^= window.overlay.layers.SIGNALS
    window.write(*make_frame_and_result(1, left=56))
    while window.open:
        time.sleep(0.05)
        window.poll()
        screen = pygame.display.get_surface()
        half = pygame.surfarray.array3d(screen)[::2, screen.height // 3 : screen.height * 2 // 3 : 2]
        blue = (half[..., 2] > 120).nonzero()[0].mean() / len(half)
        state = f"{{screen.width}} {{blue:.1f}} {{(half.min(axis=2) > 240).any()}} {{tracker.neutrals_set}}"
        if state != previous_state:
            print(previous_state := state, flush=True)
"""


@pytest.fixture(scope="module")
def display():
    with virtual_display() as display:
        yield display


@pytest.mark.parametrize(("imports", "quit_key"), [("av, cv2", "q"), ("cv2, av", "Escape")])
def test_the_window_shows_the_overlay_and_handles_keys(display, imports, quit_key):
    alarm = (
        f"import signal; signal.alarm({3 * TIMEOUT_SECONDS:.0f})"  # a hang must fail the test, not hold it up
    )
    command = [sys.executable, "-c", alarm + PROGRAM.format(imports=imports)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=build_environment(display), cwd=ROOT
    ) as child:
        try:
            # The width, where the blue square is, whether white points show, and how often neutral was set.
            assert child.stdout.readline() == "960 0.7 True 0\n"
            window = focus_window(display)
            for key, state in (("m", "960 0.3 True 0"), ("1", "960 0.3 False 0"), ("n", "960 0.3 False 1")):
                xdotool(display, "key", key)
                assert child.stdout.readline().strip() == state
            xdotool(display, "windowsize", window, 1200, 300)
            assert child.stdout.readline().strip() == "1200 0.4 False 1"
            xdotool(display, "key", quit_key)
            assert child.wait(TIMEOUT_SECONDS) == 0
        finally:
            child.kill()


def test_no_display_is_an_error_that_can_be_caught():
    if sys.platform != "linux":
        pytest.skip("there is always a display")
    command = [sys.executable, "-c", "from tracker.sinks.window import Window; Window(None)"]
    child = subprocess.run(
        command,
        capture_output=True,
        text=True,
        env=build_environment(NO_DISPLAY),
        timeout=3 * TIMEOUT_SECONDS,
    )
    assert "NoDisplayError: There is no display" in child.stderr and not child.stdout
