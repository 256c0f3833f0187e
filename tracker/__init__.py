"""Face tracking in video. Each name is imported on first use, so that commands start quickly."""

lazy from tracker.drawing.overlay import Layer, Overlay
lazy from tracker.face.neutral import Neutral
lazy from tracker.media.frame import Frame
lazy from tracker.offline.analysis import analyze
lazy from tracker.result import Blink, Face, Pose, Result
lazy from tracker.session import Tracking, track
lazy from tracker.sinks.feed import Feed
lazy from tracker.sinks.registry import open_sinks
lazy from tracker.sinks.vmc import Vmc
lazy from tracker.sinks.window import Window
lazy from tracker.sources.factory import open_live
lazy from tracker.still import analyze_image
lazy from tracker.table import Table
lazy from tracker.tracker import Tracker

__version__ = "0.2.0"

__all__ = [
    "Blink",
    "Face",
    "Feed",
    "Frame",
    "Layer",
    "Neutral",
    "Overlay",
    "Pose",
    "Result",
    "Table",
    "Tracker",
    "Tracking",
    "Vmc",
    "Window",
    "analyze",
    "analyze_image",
    "open_live",
    "open_sinks",
    "track",
]
