"""A sink that drives an avatar program through the VMC protocol: OSC over UDP."""

import math
import socket
import struct
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import batched
from typing import Any, Self
from urllib.parse import urlsplit

from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
from pythonosc.osc_message_builder import build_msg

from asm.errors import InputError
from asm.validation import require
from tracker.result import Face, Result
lazy from tracker.media.frame import Frame

DEFAULT_PORT = 39539
NAMINGS = ("both", "arkit", "perfect-sync", "vrm0")
VRM_PRESETS = {
    "Blink_L": ("eyeBlinkLeft",),
    "Blink_R": ("eyeBlinkRight",),
    "A": ("jawOpen",),
    "U": ("mouthPucker",),
    "O": ("mouthFunnel",),
    "Joy": ("mouthSmileLeft", "mouthSmileRight"),
    "Sorrow": ("mouthFrownLeft", "mouthFrownRight"),
    "Angry": ("browDownLeft", "browDownRight"),
    "LookUp": ("eyeLookUpLeft", "eyeLookUpRight"),
    "LookDown": ("eyeLookDownLeft", "eyeLookDownRight"),
    "LookLeft": ("eyeLookOutLeft", "eyeLookInRight"),
    "LookRight": ("eyeLookInLeft", "eyeLookOutRight"),
}
"""Each VRM 0 preset is the mean of these blendshapes."""
BONE_POSITIONS = {
    "Head": (0.0, 0.07, 0.0),
    "LeftEye": (-0.015, 0.055, 0.02),
    "RightEye": (0.015, 0.055, 0.02),
}
"""Meters from the parent bone. With zeros, a receiver that applies positions would collapse the head."""
GAZE_PREFIXES = {"RightEye": "gaze_0", "LeftEye": "gaze_1"}
MESSAGES_PER_BUNDLE = 20
"""A bundle of this size fits one Ethernet frame."""

type Quaternion = tuple[float, float, float, float]
type Message = tuple[tuple[str | int, ...], tuple[float, ...]]
"""The address and constant arguments, then the float arguments."""

IDENTITY: Quaternion = (0.0, 0.0, 0.0, 1.0)


class Vmc:
    """Sends the face with the lowest id to `address`: `HOST`, `PORT` or `HOST:PORT`.

    `names` selects the blendshape names: "arkit", "perfect-sync", "vrm0", or "both" for arkit and vrm0.
    """

    def __init__(self, address: str = "127.0.0.1", names: str = "both") -> None:
        require(names in NAMINGS, f"VMC names must be one of {', '.join(NAMINGS)}, got {names!r}")
        self._naming = names
        self._blendshapes: Mapping[str, float | None] = {}
        self._eye_rotations = dict.fromkeys(GAZE_PREFIXES, IDENTITY)
        self._person_id: int | None = None
        self._origin: tuple[float, ...] = ()
        family, self._address = _resolve_address(address)
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._socket.setblocking(False)

    def write(self, frame: Frame, result: Result) -> None:
        """Send one frame's bones and blendshapes. A missing receiver is no error."""
        face = min(result.faces, key=lambda face: face.id, default=None)
        # With no face the blendshapes return to 0, so that the avatar does not freeze in a blink.
        self._blendshapes = face.expression if face else dict.fromkeys(self._blendshapes)
        messages: list[Message] = [(("/VMC/Ext/OK", 1), ()), (("/VMC/Ext/T",), (result.timestamp,))]
        if face:
            messages += self._create_bone_messages(face)
        for name, value in map_blendshapes(self._blendshapes, self._naming).items():
            messages.append((("/VMC/Ext/Blend/Val", name), (value,)))
        messages.append((("/VMC/Ext/Blend/Apply",), ()))
        for bundle in batched(messages, MESSAGES_PER_BUNDLE, strict=False):
            with suppress(OSError):
                self._socket.sendto(_encode_bundle(bundle), self._address)

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _create_bone_messages(self, face: Face) -> list[Message]:
        """Unity's axes (right, up, forward) are the camera's negated, which leaves rotations unchanged."""
        if (pose := face.pose) is None:
            return []
        if not self._origin or face.person_id != self._person_id:
            self._person_id, self._origin = face.person_id, pose[:3]
        translation = [
            (start - current) / 1000 for start, current in zip(self._origin, pose[:3], strict=True)
        ]
        head_rotation = convert_to_quaternion(pose.pitch, pose.yaw, pose.roll)
        gaze = face.gaze
        for bone, prefix in GAZE_PREFIXES.items():
            direction: list[Any] = [gaze.get(f"{prefix}_{axis}") for axis in "xyz"]
            if None not in direction:  # a closed or occluded eye keeps its rotation
                self._eye_rotations[bone] = compute_eye_rotation(direction, head_rotation)
        messages: list[Message] = [
            (("/VMC/Ext/Bone/Pos", bone), (*BONE_POSITIONS[bone], *rotation))
            for bone, rotation in ({"Head": head_rotation} | self._eye_rotations).items()
        ]
        return [*messages, (("/VMC/Ext/Root/Pos", "root"), (*translation, *IDENTITY))]


def map_blendshapes(blendshapes: Mapping[str, float | None], naming: str) -> dict[str, float]:
    """Return the values under the names of `naming`. VMC has no unknown value, so None becomes 0."""
    values = {}
    if naming != "vrm0":
        for name, value in blendshapes.items():
            values[name[0].upper() + name[1:] if naming == "perfect-sync" else name] = value or 0.0
    if naming in ("both", "vrm0"):
        for preset, names in VRM_PRESETS.items():
            if any(name in blendshapes for name in names):
                known = [value for name in names if (value := blendshapes.get(name)) is not None]
                values[preset] = sum(known) / len(known) if known else 0.0
    return values


def convert_to_quaternion(pitch: float, yaw: float, roll: float) -> Quaternion:
    """Return x, y, z, w of the rotation Rx(pitch) Ry(yaw) Rz(roll)."""
    (sx, cx), (sy, cy), (sz, cz) = (
        (math.sin(angle / 2), math.cos(angle / 2)) for angle in (pitch, yaw, roll)
    )
    return (
        sx * cy * cz + cx * sy * sz,
        cx * sy * cz - sx * cy * sz,
        cx * cy * sz + sx * sy * cz,
        cx * cy * cz - sx * sy * sz,
    )


def compute_eye_rotation(gaze_direction: list[float], head_rotation: Quaternion) -> Quaternion:
    """Return the rotation, relative to the head, that turns an eye to a direction in the camera's axes."""
    (x, y, z), (i, j, k, w) = gaze_direction, head_rotation
    u, v, t = 2 * (y * k - z * j), 2 * (z * i - x * k), 2 * (x * j - y * i)  # rotate by the conjugate
    x, y, z = x + w * u + v * k - t * j, y + w * v + t * i - u * k, z + w * t + u * j - v * i
    return convert_to_quaternion(math.atan2(y, -z), math.atan2(-x, math.hypot(y, z)), 0.0)


def _encode_bundle(messages: Iterable[Message]) -> bytes:
    """Building OSC messages costs more than tracking a frame, so only the floats are written each time."""
    headers, arguments = zip(*messages, strict=True)
    template, offsets = _build_template(headers, tuple(map(len, arguments)))
    datagram = bytearray(template)
    for offset, values in zip(offsets, arguments, strict=True):
        struct.pack_into(f">{len(values)}f", datagram, offset, *values)
    return bytes(datagram)


@lru_cache(maxsize=64)
def _build_template(
    headers: tuple[tuple[Any, ...], ...], float_counts: tuple[int, ...]
) -> tuple[bytes, list[int]]:
    """Return a bundle whose floats are 0, and the offset of each message's floats, which end it."""
    builder, offsets = OscBundleBuilder(IMMEDIATELY), []
    for (address, *constants), count in zip(headers, float_counts, strict=True):
        builder.add_content(build_msg(address, [*constants, *[0.0] * count]))
        offsets.append(builder.build().size - 4 * count)
    return builder.build().dgram, offsets


def _resolve_address(address: str) -> tuple[socket.AddressFamily, tuple]:
    try:
        url = urlsplit(f"//:{address}" if address.isdecimal() else f"//{address}")
        if url.path or url.port == 0:
            raise ValueError
        host, port = url.hostname or "127.0.0.1", url.port or DEFAULT_PORT
        candidates = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
    except ValueError:
        raise InputError(f"{address!r} is not a VMC address: expected HOST, PORT or HOST:PORT") from None
    except OSError as error:
        raise InputError(f"cannot resolve the VMC address {address}: {error.strerror}") from None
    family, *_, socket_address = min(candidates)  # IPv4 first: avatar programs seldom listen on IPv6
    return family, socket_address
