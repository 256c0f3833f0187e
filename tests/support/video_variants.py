"""The same twelve images of a face, stored in each way that a player has to compensate for."""

from fractions import Fraction
from functools import partial

import cv2
import numpy as np
import PIL.Image

from tests.support.video_files import encode_video, make_images, mux_streams

EXIF_ORIENTATION = 0x0112


def write_encoded(name, directory, **options):
    return encode_video(directory / name, **options)


def write_rotated(degrees, mirrored, directory):
    stored = [np.rot90(image[:, ::-1] if mirrored else image, -degrees // 90) for image in make_images()]
    return encode_video(
        directory / "rotated.mp4",
        stored,
        configure=lambda _, stream: stream.set_display_rotation(degrees, hflip=mirrored),
    )


def write_anamorphic(directory):
    def configure(_, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        stream.set_display_rotation(90)

    stored = [
        cv2.resize(np.rot90(image, -1), (180, 320), interpolation=cv2.INTER_AREA) for image in make_images()
    ]
    return encode_video(directory / "anamorphic.mp4", stored, configure=configure)


def write_hlg(directory):
    def configure(_, stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries = 18, 9

    return encode_video(directory / "hlg.mp4", pixel_format="yuv420p10le", configure=configure)


def write_resolution_change(directory):
    first = encode_video(directory / "first.ts", make_images()[:6])
    second = encode_video(
        directory / "second.ts", [cv2.resize(image, (480, 360)) for image in make_images()[6:]]
    )
    (path := directory / "concatenated.ts").write_bytes(first.read_bytes() + second.read_bytes())
    return path


def write_cover_art_and_preview(directory):
    """Cover art that is larger than the video, and a small preview, precede the video's stream."""
    cover = encode_video(directory / "art.mov", make_images(1, (640, 480)), codec="png", pixel_format="rgb24")
    preview = encode_video(directory / "preview.mp4", [np.zeros((48, 64, 3), np.uint8)] * 12)
    video = encode_video(directory / "main.mp4")
    return mux_streams(
        directory / "streams.mp4", (cover, "attached_pic"), (preview, None), (video, "default")
    )


def write_motion_photo(suffix, directory):
    """A larger one-frame stream, marked as default like the video."""
    still = encode_video(directory / "still.mp4", make_images(1, (640, 480)))
    video = encode_video(directory / "main.mp4")
    return mux_streams(directory / f"photo{suffix}", (video, "default"), (still, "default"))


def write_latin1_tags(directory):
    path = encode_video(
        directory / "tags.mkv", configure=lambda container, _: container.metadata.update(title="cafe!")
    )
    path.write_bytes(path.read_bytes().replace(b"cafe!", b"caf\xe9!"))
    return path


def write_animation(name, mode, directory):
    first, *others = (
        PIL.Image.fromarray(image[..., ::-1]).quantize(method=2).convert(mode) for image in make_images()
    )
    first.save(directory / name, save_all=True, append_images=others, duration=40, loop=0, compress_level=1)
    return directory / name


def write_rotated_stills(directory):
    (directory := directory / "stills").mkdir()
    exif = PIL.Image.Exif()
    exif[EXIF_ORIENTATION] = 6
    for number, image in enumerate(make_images(), 1):
        PIL.Image.fromarray(np.rot90(image)[..., ::-1]).save(
            directory / f"shot{number}.JPG", exif=exif, quality=95
        )
    return directory


def write_odd_size(directory):
    padded = [cv2.copyMakeBorder(image, 0, 1, 0, 1, cv2.BORDER_REPLICATE) for image in make_images()]
    return encode_video(directory / "odd.webm", padded, codec="libvpx-vp9")


VIDEO_VARIANTS = {
    **{
        f"rotated {degrees}{' mirrored' * mirrored}": partial(write_rotated, degrees, mirrored)
        for degrees in (0, 90, 180, 270)
        for mirrored in (False, True)
    },
    "anamorphic and rotated": write_anamorphic,
    "10-bit HLG": write_hlg,
    "4:4:4": partial(write_encoded, "444.mkv", pixel_format="yuv444p"),
    "packed 4:2:2": partial(write_encoded, "packed.avi", codec="rawvideo", pixel_format="yuyv422"),
    "RGB": partial(write_encoded, "rgb.mov", codec="rawvideo", pixel_format="rgb24"),
    "full range": partial(
        write_encoded, "camera.avi", codec="mjpeg", pixel_format="yuvj420p", options={"qmax": "3"}
    ),
    "interlaced": partial(write_encoded, "interlaced.ts", options={"x264-params": "tff=1"}),
    "MPEG-2": partial(write_encoded, "dvd.mpg", codec="mpeg2video", options={"bf": "2"}),
    "raw H.264": partial(write_encoded, "raw.h264"),
    "B-frames in AVI": partial(write_encoded, "b.avi", options={"bf": "3"}),
    "audio first": partial(write_encoded, "audio.mp4", audio=("aac", 0, 0.4, 0.1)),
    "odd size": write_odd_size,
    "resolution change": write_resolution_change,
    "cover art and a preview": write_cover_art_and_preview,
    "motion photo in MP4": partial(write_motion_photo, ".mp4"),
    "motion photo in Matroska": partial(write_motion_photo, ".mkv"),
    "Latin-1 tags": write_latin1_tags,
    "GIF": partial(write_animation, "loop.gif", "P"),
    "animated PNG": partial(write_animation, "loop.png", "RGB"),
    "EXIF stills in natural order": write_rotated_stills,
    "non-ASCII name": partial(write_encoded, "Zoë 顔 [take 2] 100%d: видео.MP4"),
}
"""Each value takes a directory, writes the variant there, and returns its path."""
