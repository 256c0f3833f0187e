import math
import socket

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pythonosc.osc_packet import OscPacket

from asm.errors import InputError
from tests.support.live import TIMEOUT_SECONDS
from tests.support.server import make_face, make_frame, make_result
from tracker.result import Pose
from tracker.schema import BLENDSHAPE_NAMES
from tracker.sinks.vmc import VRM_PRESETS, Vmc, compute_eye_rotation, convert_to_quaternion, map_blendshapes

RIGHT, UP, FORWARD = np.eye(3)
"""Unity's axes."""
MAX_DATAGRAM_BYTES = 1472


@pytest.fixture
def send_faces():
    """A function that writes one frame, and returns the received arguments by address or name."""
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(TIMEOUT_SECONDS)

        def send_faces(*faces):
            vmc.write(make_frame(15), make_result(15, faces))
            arguments = {}
            while "/VMC/Ext/Blend/Apply" not in arguments:
                datagram = receiver.recv(2**16)
                assert len(datagram) <= MAX_DATAGRAM_BYTES
                for _, message in OscPacket(datagram).messages:
                    is_named = message.address.endswith(("/Pos", "/Val"))
                    key, *values = message.params if is_named else (message.address, *message.params)
                    arguments[key] = values
            return arguments

        with Vmc(str(receiver.getsockname()[1])) as vmc:
            yield send_faces


def rotate_vector(quaternion, vector):
    axis, w = np.array(quaternion[:3]), quaternion[3]
    return vector + 2 * np.cross(axis, np.cross(axis, vector) + w * np.array(vector))


def make_gaze(eye, direction):
    return {f"gaze_{eye}_{axis}": value for axis, value in zip("xyz", direction, strict=True)}


def test_every_blendshape_is_sent_and_returns_to_zero_without_a_face(send_faces):
    face = make_face(
        pose=Pose(0, 0, 500, 0, math.pi / 2, 0), eyeBlinkLeft=0.25, eyeBlinkRight=np.nan, jawOpen=0.75
    )
    actual = send_faces(make_face(id=4, jawOpen=1.0), face)
    assert (actual["/VMC/Ext/OK"], actual["/VMC/Ext/T"]) == ([1], [0.5])
    assert actual["Head"][3:] == pytest.approx((0, 0.5**0.5, 0, 0.5**0.5))
    zeros = {name: [0.0] for name in (*BLENDSHAPE_NAMES, *VRM_PRESETS)}
    expected = zeros | {"eyeBlinkLeft": [0.25], "Blink_L": [0.25], "jawOpen": [0.75], "A": [0.75]}
    assert {name: actual[name] for name in expected} == expected
    assert all(isinstance(value, float) for name in (*zeros, "Head", "root") for value in actual[name])
    assert zeros.items() <= send_faces().items()


def test_root_follows_the_head_from_each_persons_first_position(send_faces):
    assert send_faces(make_face(pose=Pose(10, 20, 600, 0, 0, 0)))["root"] == [0, 0, 0, 0, 0, 0, 1]
    moved = Pose(-90, 70, 400, 0, 0, 0)  # to the person's right, down, and toward the camera
    assert send_faces(make_face(pose=moved))["root"][:3] == pytest.approx([0.1, -0.05, 0.2])
    assert send_faces(make_face(pose=moved, person_id=1))["root"][:3] == [0, 0, 0]


def test_each_eye_bone_follows_its_gaze_and_holds_while_unknown(send_faces):
    pose = Pose(0, 0, 500, 0, 0, 0)
    gaze = make_gaze(0, (-0.6, 0, -0.8)) | make_gaze(1, (0, -0.6, -0.8))
    actual = send_faces(make_face(pose=pose, **gaze))
    assert rotate_vector(actual["RightEye"][3:], FORWARD) == pytest.approx(
        0.6 * RIGHT + 0.8 * FORWARD, abs=1e-6
    )
    assert rotate_vector(actual["LeftEye"][3:], FORWARD) == pytest.approx(0.6 * UP + 0.8 * FORWARD, abs=1e-6)
    assert send_faces(make_face(pose=pose, **make_gaze(0, [np.nan] * 3)))["RightEye"] == actual["RightEye"]


@given(st.tuples(*[st.floats(-3, 3)] * 3), st.tuples(*[st.floats(-1, 1)] * 2))
def test_head_and_eye_rotations_compose_to_the_gaze(angles, slopes):
    gaze = np.array([*slopes, -1]) / math.hypot(*slopes, 1)
    head_rotation = convert_to_quaternion(*angles)
    eye_rotation = compute_eye_rotation(list(gaze), head_rotation)
    assert rotate_vector(head_rotation, rotate_vector(eye_rotation, FORWARD)) == pytest.approx(
        -gaze, abs=1e-6
    )


def test_namings():
    blendshapes = {"mouthSmileLeft": 0.5, "mouthSmileRight": None}
    assert map_blendshapes(blendshapes, "vrm0") == {"Joy": 0.5}
    assert map_blendshapes(blendshapes, "arkit") == {"mouthSmileLeft": 0.5, "mouthSmileRight": 0}
    assert map_blendshapes(blendshapes, "perfect-sync") == {"MouthSmileLeft": 0.5, "MouthSmileRight": 0}


def test_avatar_rotates_as_the_person_does():
    assert rotate_vector(convert_to_quaternion(0.3, 0, 0), FORWARD) @ UP < 0  # head down
    assert rotate_vector(convert_to_quaternion(0, 0.3, 0), FORWARD) @ RIGHT > 0  # nose to the image's left
    assert rotate_vector(convert_to_quaternion(0, 0, 0.3), UP) @ RIGHT < 0  # crown to the image's right


@given(st.tuples(*[st.floats(-3, 3)] * 3))
def test_quaternion_is_rx_ry_rz(angles):
    expected = vector = np.array([0.3, -0.5, 0.8])
    for single_axis_angles in np.diag(angles)[::-1]:
        expected = rotate_vector(convert_to_quaternion(*single_axis_angles), expected)
    assert rotate_vector(convert_to_quaternion(*angles), vector) == pytest.approx(expected)


@pytest.mark.parametrize("address", ["127.0.0.1:port", "99999", "0", "udp://127.0.0.1:9"])
def test_invalid_address_raises(address):
    with pytest.raises(InputError, match="not a VMC address"):
        Vmc(address)
