"""Detection of lost frames in raw H.264, which has no timestamps and whose decoder conceals the loss."""

import re

NON_IDR_SLICE, IDR_SLICE, SEQUENCE_PARAMETER_SET = 1, 5, 7
PROFILES_WITHOUT_CHROMA_FIELDS = (66, 77, 88)
MAX_HEADER_BYTES = 32

_START_CODE = re.compile(rb"\x00\x00\x01(?=.)", re.DOTALL)


class FrameGapDetector:
    """Checks that each frame's `frame_num` continues that of the previous reference frame."""

    def __init__(self) -> None:
        self._field_width = 0
        self._reference_number: int | None = None

    def has_gap(self, packet: bytes) -> bool:
        """Return whether frames are missing before the next packet."""
        for start_code in _START_CODE.finditer(packet):
            start = start_code.end()
            header, payload = packet[start], packet[start + 1 : start + MAX_HEADER_BYTES]
            unit_type, is_reference = header & 0x1F, bool(header & 0x60)
            if unit_type == SEQUENCE_PARAMETER_SET:
                self._field_width = _read_field_width(_BitReader(payload))
            elif unit_type in (NON_IDR_SLICE, IDR_SLICE):
                return bool(self._field_width) and self._check_slice(
                    _BitReader(payload), is_reference, unit_type
                )
        return False

    def _check_slice(self, reader: _BitReader, is_reference: bool, unit_type: int) -> bool:
        reader.skip_golomb(3)  # first_mb_in_slice, slice_type, pic_parameter_set_id
        number, previous = reader.read_bits(self._field_width), self._reference_number
        if is_reference:
            self._reference_number = number
        if previous is None or unit_type == IDR_SLICE:
            return False
        # A memory management operation may restart the count at 1 without an IDR frame.
        return number not in (previous, (previous + 1) % 2**self._field_width, 1)


class _BitReader:
    """Bits past the end read as zeros."""

    def __init__(self, payload: bytes) -> None:
        self._bits = "".join(f"{byte:08b}" for byte in payload.replace(b"\0\0\3", b"\0\0"))

    def read_bits(self, count: int) -> int:
        bits, self._bits = self._bits[:count], self._bits[count:]
        return int(bits.ljust(count, "0") or "0", 2)

    def read_golomb(self) -> int:
        return self.read_bits(2 * max(0, self._bits.find("1")) + 1) - 1

    def skip_golomb(self, count: int) -> None:
        for _ in range(count):
            self.read_golomb()


def _read_field_width(reader: _BitReader) -> int:
    """Return the bits of `frame_num`, or 0 if the stream permits gaps or uses syntax that is not parsed."""
    profile = reader.read_bits(24) >> 16
    reader.skip_golomb(1)  # seq_parameter_set_id
    if profile not in PROFILES_WITHOUT_CHROMA_FIELDS:
        has_separate_planes = reader.read_golomb() == 3 and reader.read_bits(1)
        reader.skip_golomb(2)  # bit depths
        has_scaling_matrices = reader.read_bits(2) & 1
        if has_separate_planes or has_scaling_matrices:
            return 0
    field_width, order_count_type = reader.read_golomb() + 4, reader.read_golomb()
    reader.skip_golomb(2 if order_count_type == 0 else 1)  # log2_max_pic_order_cnt_lsb, max_num_ref_frames
    permits_gaps = reader.read_bits(1)
    return 0 if order_count_type == 1 or permits_gaps or field_width > 16 else field_width
