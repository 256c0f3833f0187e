import io
import json
import pickle
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import asm
from asm.errors import InputError
from asm.formats.model_file import HEADER_NAME
from asm.limits import MAX_MODEL_BYTES
from tests.support.synthetic_shapes import make_kite_sample, train_kite_model


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.asm"


@pytest.fixture(scope="module", params=["profile", "boosted", "regression"])
def any_model(request):
    return (
        request.getfixturevalue("model") if request.param == "regression" else train_kite_model(request.param)
    )


@pytest.fixture(scope="module")
def any_entries(any_model, path):
    return read_entries(any_model, path)


def read_entries(model, path):
    asm.save_model(model, path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def load_entries(entries, path, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return asm.load_model(path)


def encode_array(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def fit_kite(model):
    image = make_kite_sample(1)[0]
    if model.detector:
        model.detector.detect(image, 64)
    return asm.fit_box(model, image, asm.Box(35, 28, 56, 74), stacked=replace(model))


def test_loaded_model_gives_the_same_fit_and_bytes(any_model, path):
    asm.save_model(any_model, path)
    first, loaded = path.read_bytes(), asm.load_model(path)
    assert np.array_equal(fit_kite(loaded).points, fit_kite(any_model).points)
    assert loaded.scheme == any_model.scheme and loaded.box_calibrations == any_model.box_calibrations
    assert loaded.shape_model.components.flags.writeable and loaded.shape_model.components.flags.c_contiguous
    asm.save_model(loaded, path)
    assert path.read_bytes() == first


def test_text_form_holds_every_number():
    model = replace(train_kite_model(), metadata=(("by", "\x1b[2J\u202e"),))
    lines = list(asm.model_text(model))
    index = lines.index("  mean: float64 [6, 2]")
    assert np.array_equal(np.loadtxt(lines[index + 1 : index + 7]), model.shape_model.mean)
    assert all(line.isprintable() for line in lines)
    assert len(list(asm.model_text(model, full=False))) < len(lines) / 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "needs a newer asmtrack"),
        ('"profile-2d"', '"os.system"', "kind must be one of .*, got 'os.system'"),
        ('"point_count": 6', '"point_count": 6.0', "point_count must be an integer, got 6.0"),
        ('"point_count": 6', '"point_count": 7', "has 6 points, expected the scheme's 7"),
        ('"1.npy"', '"0.npy"', "used twice"),
        ('"appearance"', '"__class__"', "unknown key"),
        ('{"format"', "[" * 100_000, "corrupt"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_header_is_named(path, old, new, message):
    entries = read_entries(train_kite_model(), path)
    entries[HEADER_NAME] = entries[HEADER_NAME].replace(old.encode(), new.encode())
    with pytest.raises(InputError, match=rf"model\.asm: .*{message}"):
        load_entries(entries, path)


def test_pickle_is_never_executed(path, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(InputError, match="must hold numbers"):
        load_entries(
            read_entries(train_kite_model(), path) | {"0.npy": encode_array(np.array([Payload()]))}, path
        )
    path.write_bytes(pickle.dumps(Payload()))
    with pytest.raises(InputError, match="not an asmtrack model"):
        asm.load_model(path)
    assert not (tmp_path / "ran").exists()


def test_oversized_content_is_rejected_without_allocation(path):
    entries, huge = read_entries(train_kite_model(), path), io.BytesIO()
    np.lib.format.write_array_header_1_0(huge, {"descr": "<f8", "fortran_order": False, "shape": (2**31, 2)})
    zeros = encode_array(np.zeros((2**21, 2)))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"of shape .* has 0 bytes"):
            load_entries(entries | {"0.npy": huge.getvalue()}, path)
        with pytest.raises(InputError, match="must not be compressed"):
            load_entries(entries | {"0.npy": zeros}, path, zipfile.ZIP_DEFLATED)
        with path.open("r+b") as file:
            file.truncate(MAX_MODEL_BYTES + 1)
        with pytest.raises(InputError, match="limit of 512 MB"):
            asm.load_model(path)
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()
        path.unlink()


def test_oversized_zip_directory_is_rejected(path):
    with pytest.raises(InputError, match="too many entries"):
        load_entries({f"{number:060000}": "" for number in range(80)}, path)


def test_unsavable_detector_preserves_the_existing_file(path):
    path.write_text("earlier")
    with pytest.raises(InputError, match="WholeImage cannot be saved"):
        asm.save_model(replace(train_kite_model(), detector=asm.WholeImage()), path)
    assert path.read_text() == "earlier"


def test_corrupt_bytes_are_rejected_or_have_no_effect(path):
    asm.save_model(train_kite_model(), path)
    original, rng = path.read_bytes(), np.random.default_rng(0)
    expected, rejected_count = fit_kite(train_kite_model()).points, 0
    for index in [
        *rng.integers(0, len(original), 40),
        *rng.integers(len(original) - 1500, len(original), 100),
    ]:
        for content in (
            original[:index],
            original[:index] + bytes([original[index] ^ 1 << index % 8]) + original[index + 1 :],
        ):
            path.write_bytes(content)
            try:
                assert np.array_equal(fit_kite(asm.load_model(path)).points, expected)
            except InputError:
                rejected_count += 1
    assert rejected_count > 180


INVALID_VALUES = [
    0,
    1,
    2,
    3,
    -1,
    7,
    31,
    1000,
    2**31,
    2**62,
    -(2**62),
    0.5,
    1e-300,
    1e300,
    -1e300,
    None,
    True,
    "",
    [],
    {},
]
ARRAY_CHANGES = [
    lambda array: array[:-1],
    lambda array: array[:0],
    lambda array: array[..., :-1],
    lambda array: array[..., :1],
    lambda array: array[..., :0],
    lambda array: array.T,
    lambda array: array.ravel(),
    lambda array: np.concatenate([array, array], axis=-1),
    lambda array: array.astype(np.float16),
    lambda array: array + 1,
    lambda array: array * 0,
    lambda array: ~array if array.dtype.kind != "f" else -array,
    lambda array: array * array.dtype.type(1e-30),
    lambda array: array * array.dtype.type(1e30 if array.dtype.kind == "f" else 100),
    lambda array: np.full_like(array, np.nan if array.dtype.kind == "f" else 127),
]


def iterate_values(value):
    """Yield (container, key) for each value in the header."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        if not isinstance(key, int) or key < 3 or isinstance(value[key], dict):
            yield value, key
            yield from iterate_values(value[key])


def mutate_entries(entries, position, change):
    header = json.loads(entries[HEADER_NAME])
    positions = list(iterate_values(header["model"]))
    container, key = positions[position % len(positions)]
    value = container[key]
    if isinstance(value, str) and value in entries:
        array = ARRAY_CHANGES[change % len(ARRAY_CHANGES)](np.load(io.BytesIO(entries[value])))
        return entries | {value: encode_array(np.ascontiguousarray(array))}
    if isinstance(value, list) and value and change % 4:
        container[key] = [value[1:], value[::-1], value + value][change % 3]
    else:
        container[key] = INVALID_VALUES[change % len(INVALID_VALUES)]
    return entries | {HEADER_NAME: json.dumps(header)}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_mutated_model_is_rejected_or_searches_safely(any_entries, path):
    """Set NUMBA_BOUNDSCHECK=1 to make any out-of-bounds index an error."""
    rejected_count = 0
    for position, change in np.random.default_rng(0).integers((10**6, 60), size=(80, 2)).tolist():
        try:
            model = load_entries(mutate_entries(any_entries, position, change), path)
        except InputError as error:
            assert "Error(" not in str(error)  # a validator caught it, not the fallback for zip errors
            rejected_count += 1
        else:
            assert fit_kite(model).points.shape == model.shape_model.mean.shape
    assert 40 < rejected_count < 80
