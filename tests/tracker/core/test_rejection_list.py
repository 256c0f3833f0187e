import numpy as np
import skimage.data

from asm.geometry import Box
from asm.sampling import ImageSampler
from tracker.core.rejection_list import RejectionList

BOX = Box(100.0, 100.0, 80.0, 80.0, 0.5)
IMAGE = skimage.data.camera()
SAMPLER = ImageSampler(IMAGE)


def test_rejection_follows_a_pan_and_spares_other_detections(hopper):
    rejections = RejectionList()
    rejections.add_box(SAMPLER, BOX, 0.0, 1.0, 1.0)
    assert not rejections.is_rejected(SAMPLER, BOX._replace(score=0.7))
    assert not rejections.is_rejected(SAMPLER, BOX._replace(x=200.0))
    assert not rejections.is_rejected(ImageSampler(hopper.render_onto(IMAGE, BOX.center, 80)), BOX)
    for shift in range(0, 200, 20):
        assert rejections.is_rejected(
            ImageSampler(np.roll(IMAGE, shift, axis=1)), BOX._replace(x=100.0 + shift)
        )


def test_repeated_failures_back_off_up_to_the_maximum():
    rejections, time = RejectionList(), 0.0
    for expected_duration in (0.25, 0.5, 1.0, 1.0):
        rejections.add_box(SAMPLER, BOX, time, 0.25, 1.0)
        time += expected_duration
        assert (rejections.expire_boxes(time - 0.01), rejections.is_rejected(SAMPLER, BOX)) == ([], True)
        assert (rejections.expire_boxes(time), rejections.is_rejected(SAMPLER, BOX)) == ([BOX], False)
