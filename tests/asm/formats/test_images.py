import struct
import zlib

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

from asm.errors import InputError
from asm.formats.images import list_files, read_image, read_image_layout, write_image
from tests.support.synthetic_shapes import make_kite_sample

IMAGE = make_kite_sample(0)[0][:, :100]


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"顔 1{suffix}", PIL.Image.Exif()
    exif[0x0112] = orientation
    stored = PIL.Image.fromarray(IMAGE)
    stored.save(path, exif=exif, **({} if suffix == ".tif" else {"quality": 98}))
    stored.getexif()[0x0112] = orientation
    expected = np.asarray(PIL.ImageOps.exif_transpose(stored), int)
    assert np.abs(read_image(path) - expected).mean() < 2
    assert np.abs(read_image(path, colour=True) - expected[..., None]).mean() < 2
    layout, stored_point = read_image_layout(path), np.array([[20.0, 7.0]])
    assert (layout.height, layout.width) == expected.shape and layout.stored_size == stored.size
    [[x, y]] = displayed = layout.convert_to_displayed(stored_point).astype(int)
    assert expected[y, x] == IMAGE[7, 20] and np.array_equal(
        layout.convert_to_stored(displayed), stored_point
    )


def test_sixteen_bits_become_eight(tmp_path):
    write_image(tmp_path / "deep.png", IMAGE.astype(np.uint16) * 257)
    assert np.array_equal(read_image(tmp_path / "deep.png"), IMAGE)


@pytest.mark.parametrize("size", [(20_000, 10), (11_000, 11_000), (60_000, 60_000)])
def test_oversized_image_is_rejected_from_its_header(tmp_path, size):
    write_image(tmp_path / "a.png", IMAGE)
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", *size)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.png: .*limit"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif"])
@pytest.mark.parametrize("fraction", [0, 0.01, 0.6])
def test_truncated_file_is_rejected(tmp_path, suffix, fraction):
    path = tmp_path / f"a{suffix}"
    write_image(path, IMAGE)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=f"a{suffix}: "):
        read_image(path)


def test_listing_is_in_natural_order_without_hidden_files_or_previews(tmp_path):
    for name in ("b10.JPG", "b9.png", "._b9.png", "notes.txt", "b9.fit.jpg"):
        (tmp_path / name).touch()
    assert [path.name for path in list_files(tmp_path)] == ["b9.png", "b10.JPG"]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
@pytest.mark.parametrize("bit_count", [8, 10, 12, 14])
def test_sixteen_bit_file_is_scaled_by_the_bits_in_use(tmp_path, suffix, bit_count):
    write_image(path := tmp_path / f"a{suffix}", IMAGE.astype(np.uint16) << (bit_count - 8))
    assert np.array_equal(read_image(path), IMAGE)
    assert np.array_equal(read_image(path, colour=True)[..., 1], IMAGE)


def test_float_tiff_is_scaled_by_its_range(tmp_path):
    write_image(tmp_path / "a.tif", IMAGE.astype(np.float32) / 255)
    assert np.array_equal(read_image(tmp_path / "a.tif"), IMAGE)
