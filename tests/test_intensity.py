"""One intensity range for the deep images of a data set."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathtune.core.callbacks import ProgressCallback
from pathtune.core.model_card import IntensityRange
from pathtune.core.params import DataParams
from pathtune.core.serialization import read_csv
from pathtune.datasets.images.decoder import load_decoder
from pathtune.datasets.images.intensity import fit_range
from pathtune.steps.prepare import prepare
from tests.support.images import create_image, encode_tiff, write

GREYS = {
    f"{'ab'[index % 2]}/{index:02}.tif": np.asarray(create_image(index, 64).convert("L"), float)
    / 255
    for index in range(30)
}


def prepare_images(directory, contents):
    """The decoder, and the split and first channel of each prepared image."""
    for name, content in contents.items():
        write(directory / "images" / name, content)
    output = directory / "prepared"
    prepare(
        DataParams(source=str(directory / "images"), image_size=64), 0, output, ProgressCallback()
    )
    manifest, images = read_csv(output / "manifest.csv"), {}
    assert {row["status"] for row in manifest} == {"ok"}
    for split in ("train", "validation", "test"):
        paths = [row["path"] for row in manifest if row["split"] == split]
        arrays = np.load(output / f"{split}.npy")[..., 0].astype(float)
        images |= {path: (split, array) for path, array in zip(paths, arrays, strict=True)}
    return load_decoder(output), images


def add_defect(samples, value, side=1):
    samples[:side, :side] = value
    return samples


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: (x * 65535).astype(np.uint16),
        lambda x: (x * 4095).astype(np.uint16),
        lambda x: (30000 + x * 300).astype(np.uint16),
        lambda x: (x * 3000 - 1000).astype(np.int16),
        lambda x: (x * 250 - 125).astype(np.int8),
        lambda x: (x * 1e-4).astype(np.float32),
        lambda x: (280 + x * 20).astype(np.float32),
        lambda x: add_defect(x.astype(np.float32), 1.02),
        lambda x: add_defect((x * 1023).astype(np.uint16), 60000),
        lambda x: add_defect((x * 1023).astype(np.uint16), 65535, 8),
        lambda x: add_defect((x * 1023).astype(np.int16), -9999, 8),
        lambda x: add_defect(x.astype(np.float32), np.nan, 8),
        lambda x: add_defect(x.astype(np.float32), -3.4e38, 8),
    ],
)
def test_deep_images_get_full_contrast_on_one_scale(tmp_path, convert):
    contents = {name: encode_tiff(convert(grey)) for name, grey in GREYS.items()}
    decoder, images = prepare_images(tmp_path, contents)
    actual = np.array([images[name][1][8:] for name in GREYS]).ravel()
    expected = np.array([grey[8:] for grey in GREYS.values()]).ravel()
    assert np.corrcoef(actual, expected)[0, 1] > 0.999
    assert np.ptp(actual) > 200
    for name, (_, pixels) in images.items():
        with (tmp_path / "images" / name).open("rb") as file:
            assert np.array_equal(decoder.decode(file)[..., 0], pixels)


def test_only_training_images_decide_the_range(tmp_path):
    contents = {name: encode_tiff((g * 3000).astype(np.uint16)) for name, g in GREYS.items()}
    expected, images = prepare_images(tmp_path, contents)
    held_out = [name for name, (split, _) in images.items() if split != "train"]
    brighter = {name: encode_tiff((GREYS[name] * 5000).astype(np.uint16)) for name in held_out}
    assert prepare_images(tmp_path, contents | brighter)[0] == expected


def test_mixed_sample_types_look_alike(tmp_path):
    encoders = (
        lambda x: encode_tiff((x * 255).round().astype(np.uint8)),
        lambda x: encode_tiff((x * 65535).astype(np.uint16)),
        lambda x: encode_tiff(x.astype(np.float32)),
    )
    contents = {name: encoders[n % 3](grey) for n, (name, grey) in enumerate(GREYS.items())}
    _, images = prepare_images(tmp_path, contents)
    assert max(np.abs(images[name][1] - 255 * grey).mean() for name, grey in GREYS.items()) < 2


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), st.floats(0, 1e9), st.booleans()), min_size=1),
    st.integers(0, 10),
)
def test_a_fitted_range_is_never_empty(values, other_count):
    ranges = [
        IntensityRange(low=np.float32(low), high=np.float32(low + span), is_float=is_float)
        for low, span, is_float in values
    ]
    fitted = fit_range(ranges, len(ranges) + other_count)
    assert -np.inf < fitted.low < fitted.high < np.inf
