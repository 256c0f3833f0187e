"""The native overlay window. It uses SDL, since `cv2.imshow` hangs when PyAV is loaded."""

import atexit
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from importlib import resources
from typing import Self
lazy import logging

from asm.errors import InputError
from tracker.drawing.overlay import Layer, Overlay
from tracker.drawing.resize import resize_to_fit
from tracker.result import Result
from tracker.sinks.x11 import is_display_lost, prevent_exit_on_display_loss

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # it would go to stdout, among the JSON lines
os.environ.setdefault("SDL_VIDEO_ALLOW_SCREENSAVER", "1")
os.environ.setdefault("SDL_VIDEO_X11_WMCLASS", "asmtrack")
import pygame

lazy from tracker.media.frame import Frame
lazy from tracker.tracker import Tracker

LAYER_KEYS = {
    pygame.KSCAN_1: Layer.POINTS,
    pygame.KSCAN_2: Layer.PARTS,
    pygame.KSCAN_3: Layer.PUPILS,
    pygame.KSCAN_4: Layer.POSE,
    pygame.KSCAN_5: Layer.ID,
    pygame.KSCAN_6: Layer.SIGNALS,
    pygame.KSCAN_7: Layer.GAZE,
    pygame.KSCAN_8: Layer.ACTIONS,
    pygame.KSCAN_9: Layer.MESH,
}
"""By scan code, since some keyboard layouts need Shift for digits."""
KEY_HELP = "1-9 layers   M mirror   N neutral   Q quit"
MAX_INITIAL_SIZE = 960
NOTICE_DURATION = 1.5
STALL_TIMEOUT = 1.0
IDLE_POLL_DELAY = 0.05


class NoDisplayError(InputError):
    """No window can be opened."""


class Window:
    """A sink that shows each frame with the overlay. It appears with the first frame.

    Create and use it on the main thread, as macOS requires. Without a display it raises `NoDisplayError`.
    If an X display is lost later, it calls `notify`, which logs a warning by default, and stops drawing.
    """

    def __init__(
        self,
        tracker: Tracker,
        *,
        name: str = "",
        mirrored: bool = False,
        notify: Callable[[str], None] | None = None,
    ) -> None:
        if is_display_lost() or not _start_display():
            _stop_display()
            raise NoDisplayError("There is no display for a window")
        self.open = True
        """False once the user has asked to quit."""
        self.overlay = Overlay(tracker.model.scheme, mirrored=mirrored)
        self._tracker, self._notify = tracker, notify or logging.getLogger(__name__).warning
        self._title = f"asmtrack: {name}".encode(errors="replace").decode() if name else "asmtrack"
        self._latest: tuple[Frame, Result] | None = None
        self._frame_times: deque[float] = deque(maxlen=30)
        self._notice, self._notice_end_time = "", 0.0

    def write(self, frame: Frame, result: Result) -> None:
        """Show a frame with its result."""
        if self._latest is None:
            self._create_window(frame)
        elif self._is_stalled():
            self._frame_times.clear()
        self._latest = frame, result
        self._frame_times.append(time.perf_counter())
        self.poll()

    def poll(self) -> None:
        """Handle keys and redraw. `write` calls this; call it yourself while no frames arrive."""
        if is_display_lost():
            return
        self._handle_events()
        if not is_display_lost():
            self._draw_frame()
        if is_display_lost():
            atexit.unregister(pygame.quit)
            self._notify("The display was lost: tracking continues without a window.")

    def _handle_events(self) -> None:
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                self.open = False
            elif event.type == pygame.KEYDOWN:
                self._handle_key(event)

    def _draw_frame(self) -> None:
        if self._latest and (screen := pygame.display.get_surface()):
            frame, result = self._latest
            image = self.overlay.draw(resize_to_fit(frame, *screen.size), result, self._format_caption())
            surface = pygame.image.frombuffer(image.data, image.shape[1::-1], "BGR")
            if surface.size != screen.size:
                screen.fill("black")
            screen.blit(surface, surface.get_rect(center=screen.get_rect().center))
            pygame.display.flip()

    def poll_if_idle(self) -> bool:
        """Call `poll` unless a frame was just drawn, and return `open`."""
        if not self._frame_times or time.perf_counter() - self._frame_times[-1] > IDLE_POLL_DELAY:
            self.poll()
        return self.open

    def _create_window(self, frame: Frame) -> None:
        max_size = (min(MAX_INITIAL_SIZE, side * 7 // 8) for side in pygame.display.get_desktop_sizes()[0])
        with resources.files("tracker.server").joinpath("static/icon.svg").open("rb") as icon:
            pygame.display.set_icon(pygame.image.load_sized_svg(icon, (128, 128)))
        pygame.display.set_caption(self._title)
        pygame.display.set_mode(resize_to_fit(frame, *max_size).shape[1::-1], pygame.RESIZABLE)
        if pygame.display.get_driver() == "x11":
            prevent_exit_on_display_loss(pygame.display.get_wm_info().get("display"))

    def _handle_key(self, event: pygame.Event) -> None:
        if event.key in (pygame.K_q, pygame.K_ESCAPE):
            self.open = False
        elif event.key == pygame.K_m:
            self.overlay.mirrored = not self.overlay.mirrored
        elif event.key == pygame.K_n:
            self._tracker.set_neutral()
            has_face = self._latest and any(face.values is not None for face in self._latest[1].faces)
            self._notice = "Neutral face set" if has_face else "No face to set as neutral"
            self._notice_end_time = time.perf_counter() + NOTICE_DURATION
        elif event.scancode in LAYER_KEYS:
            self.overlay.layers ^= LAYER_KEYS[event.scancode]

    def _is_stalled(self) -> bool:
        return time.perf_counter() - self._frame_times[-1] > STALL_TIMEOUT

    def _format_caption(self) -> str:
        if self._is_stalled():
            return "Waiting for frames   Q quit"
        duration = self._frame_times[-1] - self._frame_times[0]
        rate = f"{(len(self._frame_times) - 1) / duration:.0f} fps" if duration else "- fps"
        return f"{rate}   {self._notice if time.perf_counter() < self._notice_end_time else KEY_HELP}"

    def close(self) -> None:
        """Close the window."""
        self.open = False
        _stop_display()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _stop_display() -> None:
    if not is_display_lost():
        pygame.display.quit()


def _start_display() -> bool:
    """Initialize SDL, rejecting its fallbacks to a bare console or an offscreen surface."""
    requested_driver = os.getenv("SDL_VIDEODRIVER")
    if sys.platform == "linux" and not (
        requested_driver or os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")
    ):
        return False
    try:
        pygame.display.init()
    except pygame.error:
        return False
    return bool(requested_driver) or pygame.display.get_driver() not in ("offscreen", "dummy", "evdev")
