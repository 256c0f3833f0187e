"""Tests against fakes that behave as FFmpeg's v4l2.c, avfoundation.m and dshow.c do."""

import errno
import io
import struct
import threading
import time
from itertools import islice
from types import SimpleNamespace

import av
import av.logging
import numpy as np
import pytest

from asm.errors import InputError
from tracker.sources import camera_drivers
from tracker.sources.camera_drivers import list_cameras
from tracker.sources.cameras import CameraConnector, find_camera
from tracker.sources.factory import open_live
from tracker.sources.reader import FrameReader

DEVICES = {
    "v4l2": [("/dev/video110", "Desk Cam"), ("/dev/video91", "Lid Cam"), ("/dev/video90", "Lid Cam")],
    "avfoundation": [
        ("0", "Lid\xa0Cam  [uid:EAB7-01]"),
        ("1", "Desk Cam  [uid:0x14200000046d085e] [serial:5A1B]"),
        ("2", "Capture screen 0"),
    ],
    "dshow": [("@mic", "Microphone"), ("@lid", "Lid Cam"), ("@desk", "Desk Cam")],
}
CAPTURE_NODE, METADATA_NODE = 0x04200001, 0x04A00000
V4L2_NODES = {90: ("usb-1", CAPTURE_NODE), 91: ("usb-1", METADATA_NODE), 110: ("usb-2", CAPTURE_NODE)}
open_real_container = av.open


class FakeDevice:
    """Noise in YUYV. Like V4L2, it lends its packets' memory, and overwrites it on closing.

    `events` maps a frame number to a function that returns the packet to deliver, raises or blocks.
    """

    format = SimpleNamespace(name="video4linux2,v4l2", flags=0)

    def __init__(self, events=None):
        content = io.BytesIO(np.random.default_rng(0).bytes(1000 * 64 * 48 * 2))
        options = {"video_size": "64x48", "pixel_format": "yuyv422", "framerate": "100"}
        self._container = open_real_container(content, "r", "rawvideo", options)
        self._events, self._packets = events or {}, []
        self.closed = threading.Event()

    def __getattr__(self, name):
        return getattr(self._container, name)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for packet in self._packets:
            packet.update(bytes(packet.size))
        self._container.close()
        self.closed.set()

    def demux(self):
        for packet in self._container.demux():
            time.sleep(0.01)
            self._packets.append(packet)
            yield self._events.get(len(self._packets), lambda packet=packet: packet)()


def raise_error(code):
    av.error.err_check(-code)


def make_device_list(entries):
    return [
        av.DeviceInfo(address, name, False, ["audio" if "Mic" in name else "video"])
        for address, name in entries
    ]


@pytest.fixture
def install_driver(monkeypatch):
    def install(driver, open_device=lambda options: FakeDevice()):
        state = SimpleNamespace(calls=[], devices=make_device_list(DEVICES[driver]), nodes=dict(V4L2_NODES))

        def open_container(address, mode, driver, container_options, timeout=None):
            state.calls.append((address, container_options))
            return open_device(container_options)

        def query_capabilities(node_number, request, buffer):
            bus, node_flags = state.nodes[node_number]
            return struct.pack("16s32s32sIII12x", b"uvcvideo", b"", bus.encode(), 0, 0x84A00001, node_flags)

        fake_os = SimpleNamespace(
            open=lambda path, flags: camera_drivers.get_node_number(path),
            close=lambda descriptor: None,
            fsdecode=bytes.decode,
            O_RDWR=0,
            O_NONBLOCK=0,
        )
        monkeypatch.setattr(camera_drivers, "DRIVER", driver)
        monkeypatch.setattr(camera_drivers, "os", fake_os)
        monkeypatch.setitem(vars(camera_drivers), "fcntl", SimpleNamespace(ioctl=query_capabilities))
        monkeypatch.setattr(av, "enumerate_input_devices", lambda _: list(state.devices))
        monkeypatch.setattr(av, "open", open_container)
        return state

    return install


@pytest.mark.parametrize(
    ("driver", "selector", "expected_address"),
    [
        ("v4l2", 110, "/dev/video110"),
        ("v4l2", "/dev/video110", "/dev/video110"),
        ("v4l2", "lid", "/dev/video90"),
        ("avfoundation", "1", "1:none"),
        ("avfoundation", "Lid Cam", "0:none"),
        ("dshow", 0, "video=@lid"),
        ("dshow", "DESK", "video=@desk"),
    ],
)
def test_camera_selected_by_number_or_name_gives_frames(install_driver, driver, selector, expected_address):
    state = install_driver(driver)
    with FrameReader(source := open_live(selector)) as reader:
        frames = list(islice(reader, 3))
    assert [address for address, _ in state.calls] == [expected_address] and source.mirrored
    assert frames[-1].gray.shape == (48, 64)
    assert frames[-1].timestamp == pytest.approx((frames[-1].number - 1) / 100)


def test_frame_keeps_its_pixels_after_the_device_closes(install_driver):
    device = FakeDevice()
    install_driver("v4l2", lambda _: device)
    with FrameReader(open_live(90)) as reader:
        frame = next(reader)
        expected = frame.colour()
    assert device.closed.wait(20)
    assert expected.std() > 20 and (frame.colour() == expected).all()


@pytest.mark.parametrize(
    "event",
    [lambda: av.Packet(0), lambda: raise_error(errno.EAGAIN)],
    ids=["empty packet", "EAGAIN"],
)
@pytest.mark.parametrize("frame_number", [1, 3])
def test_corrupt_frame_costs_one_frame(install_driver, event, frame_number):
    state = install_driver("v4l2", lambda _: FakeDevice({frame_number: event}))
    with FrameReader(open_live(90)) as reader:
        frame = next(frame for frame in reader if frame.number >= 5)
    assert len(state.calls) == 1
    assert frame.timestamp == pytest.approx((frame.number - (frame_number == 1)) / 100)


def test_blocked_read_times_out_and_reconnects(install_driver):
    unblock, messages = threading.Event(), []
    blocked = FakeDevice({3: lambda: unblock.wait() and av.Packet(0)})
    devices = iter([blocked])
    install_driver("avfoundation", lambda _: next(devices, None) or FakeDevice())
    with FrameReader(open_live(0, timeout=0.5, notify=messages.append)) as reader:
        frame = next(frame for frame in reader if frame.number > 2)
    assert frame.timestamp > 0.5 and "no frame for 0.5 s. Reconnecting." in messages[0]
    assert not blocked.closed.is_set()  # closing it during the read would free memory that is in use
    unblock.set()
    assert blocked.closed.wait(20)


def test_missing_or_ambiguous_camera_error_lists_the_cameras(install_driver):
    state = install_driver("avfoundation")
    with pytest.raises(
        InputError, match=r"find camera 2; available: camera 0 \(Lid\sCam\), camera 1 \(Desk Cam\)$"
    ):
        open_live(2)
    with pytest.raises(InputError, match=r"'cam' matches camera 0 .* and camera 1"):
        open_live("cam")
    state.devices.clear()
    with pytest.raises(InputError, match="named brio; no camera was found"):
        open_live("brio")


def test_camera_name_may_resemble_a_file_name(install_driver):
    install_driver("dshow").devices = make_device_list([("@usb", "USB Camera 2.0")])
    assert open_live("USB Camera 2.0").name == "camera 0 (USB Camera 2.0)"


def test_v4l2_metadata_nodes_are_not_listed(install_driver):
    install_driver("v4l2")
    assert [camera.number for camera in list_cameras()] == [90, 110]


@pytest.mark.parametrize("new_bus", ["usb-1", "usb-3"])
def test_v4l2_reconnection_follows_the_device_and_not_an_identical_one(install_driver, new_bus):
    state = install_driver("v4l2", lambda _: None)
    state.devices = make_device_list([("/dev/video90", "Cam"), ("/dev/video110", "Cam")])
    connector = CameraConnector(find_camera(90), (640, 480))
    del state.devices[0]
    with pytest.raises(InputError, match="not connected"):
        connector.connect()
    state.devices += make_device_list([("/dev/video112", "Cam")])
    state.nodes[112] = new_bus, CAPTURE_NODE
    connector.connect()
    assert [address for address, _ in state.calls] == ["/dev/video112"]


def test_avfoundation_camera_is_opened_by_its_unique_id(install_driver):
    state = install_driver("avfoundation", lambda _: None)
    connector = CameraConnector(find_camera(1), (640, 480))
    state.devices = make_device_list([("0", DEVICES["avfoundation"][1][1])])
    connector.connect()
    assert state.calls[0][1]["video_device_id"] == "uid:0x14200000046d085e"
    state.devices = make_device_list([("1", DEVICES["avfoundation"][0][1])])
    with pytest.raises(InputError, match="not connected"):
        connector.connect()


@pytest.mark.parametrize("rate", [24.0, 50.0, 59.940180])
def test_avfoundation_mode_is_selected_from_the_logged_ones(install_driver, rate):
    modes = [("640x480", 5.0), ("1920x1080", rate), ("1280x720", rate)]

    def open_device(options):
        for size, max_rate in modes:
            if options["video_size"] == size and abs(float(options["framerate"]) - max_rate) < 0.01:
                return size, max_rate
        for size, max_rate in modes:
            av.logging.log(av.logging.ERROR, "avfoundation", f"  {size}@[1.000000 {max_rate:f}]fps\n")
        raise_error(errno.EIO)

    install_driver("avfoundation", open_device)
    assert CameraConnector(find_camera(0), (640, 480)).connect() == ("1280x720", rate)
    assert av.logging.get_level() is None


def test_dshow_cameras_are_listed_without_a_microphone(install_driver, monkeypatch):
    def log_devices(options):
        assert options == {"list_devices": "true"}
        for name, media_type in (("Lid (HD) Cam", "video"), ("Idle Virtual Cam", "none")):
            for message in (
                f'"{name}"',
                f" ({media_type}",
                ")",
                "\n",
                f'  Alternative name "@pnp_\\\\?\\{name[0]}"\n',
            ):
                av.logging.log(av.logging.INFO, "dshow", message)
        av.logging.log(av.logging.ERROR, "dshow", "Could not enumerate audio only devices (or none found).\n")
        raise av.ExitError(1414092869, "Immediate exit requested")

    install_driver("dshow", log_devices)
    monkeypatch.setattr(av, "enumerate_input_devices", lambda _: raise_error(errno.EIO))
    assert [camera[:3] for camera in list_cameras()] == [(0, "Lid (HD) Cam", "@pnp_\\\\?\\L")]


@pytest.mark.parametrize(
    ("driver", "code", "expected_advice"),
    [
        ("v4l2", errno.EBUSY, "it is busy"),
        ("v4l2", errno.EACCES, "group `video`"),
        ("v4l2", errno.ENOTTY, "--list-cameras"),
        ("avfoundation", errno.EIO, "System Settings"),
        ("dshow", errno.EIO, "close any program"),
    ],
)
def test_open_error_names_its_cause(install_driver, driver, code, expected_advice):
    install_driver(driver, lambda _: raise_error(code))
    with (
        FrameReader(open_live("desk")) as reader,
        pytest.raises(InputError, match=f"Desk Cam.*{expected_advice}"),
    ):
        next(reader)
