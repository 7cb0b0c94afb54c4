import io
from collections import Counter
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from pathtune.datasets.duplicates.search import Duplicates, find_duplicates
from pathtune.datasets.entries import Entry
from pathtune.datasets.images.decoder import Decoder
from pathtune.datasets.splitting import split_entries
from tests.support.images import create_image, encode_image

FRACTIONS = {"validation": 0.16, "test": 0.2}
COPY_ENCODERS = {
    "jpeg": lambda image: encode_image(image, "JPEG", quality=50),
    "webp": lambda image: encode_image(image, "WEBP"),
    "smaller": lambda image: encode_image(image.resize((40, 40)), "JPEG"),
    "larger": lambda image: encode_image(image.resize((500, 300)), "JPEG"),
    "mirrored": lambda image: encode_image(ImageOps.mirror(image), "JPEG"),
    "rotated": lambda image: encode_image(image.rotate(90), "JPEG"),
    "cropped": lambda image: encode_image(image.crop((3, 10, 85, 92)), "JPEG"),
    "cropped and flipped": lambda image: encode_image(ImageOps.flip(image).crop((5, 5, 91, 91))),
}


def create_entry(path, content, label="a", split=""):
    content = content if isinstance(content, bytes) else encode_image(content)
    return Entry(path, partial(io.BytesIO, content), label, split)


def create_photos(count, split=""):
    return [
        create_entry(f"{seed}.png", create_image(seed, 96), "a", split) for seed in range(count)
    ]


def search_entries(entries, image_size=32, similar=True):
    def read_image(index, size):
        return np.asarray(entries[index].read(Decoder(size).decode))

    images = np.stack([read_image(index, image_size) for index in range(len(entries))])
    return find_duplicates(images, entries, read_image, similar)


def assign_splits(entries):
    return split_entries(entries, search_entries(entries), FRACTIONS, 0)


def get_excluded_paths(entries):
    return {entry.path for entry in assign_splits(entries) if entry.status != "ok"}


def normalize_pairs(pairs):
    return {tuple(sorted(pair)) for pair in pairs}


def create_frame(rng, has_scratch=False):
    """One textured part under a fixed camera, with its own offset, exposure and sensor noise."""
    x, y = rng.integers(0, 3, 2).tolist()
    image = create_image(0, 132).crop((x, y, x + 128, y + 128)).convert("L")
    if has_scratch:
        ImageDraw.Draw(image).line(rng.integers(40, 80, 4).tolist(), fill=0)
    values = np.asarray(image) * rng.uniform(0.98, 1.02) + rng.normal(0, 3, (128, 128))
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("image_size", [32, 75, 224])
def test_every_kind_of_copy_is_confirmed_and_nothing_else(image_size):
    entries = create_photos(60) + [
        create_entry(name, encode(create_image(seed, 96)))
        for seed, (name, encode) in enumerate(COPY_ENCODERS.items())
    ]
    duplicates = search_entries(entries, image_size)
    expected = {(seed, 60 + seed) for seed in range(len(COPY_ENCODERS))}
    assert normalize_pairs(duplicates.confirmed) == expected
    assert duplicates.identical == duplicates.probable == []


def test_identical_mode_ignores_similar_pixels_and_names():
    entries = [
        create_entry("x_jpg.rf.0123456789.png", create_image(0)),
        create_entry("x_jpg.rf.abcdef0123.jpg", encode_image(create_image(0), "JPEG")),
        create_entry("x.bmp", encode_image(create_image(0), "BMP")),
    ]
    assert search_entries(entries, similar=False) == Duplicates(identical=[(0, 2)])


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_plain_images_are_no_copies(count):
    entries = [create_entry(str(n), Image.new("L", (8, 8), 100 * n)) for n in range(count)]
    assert search_entries(entries) == Duplicates()


def test_frames_of_a_fixed_camera_are_no_copies_but_a_mirrored_frame_is():
    rng = np.random.default_rng(0)
    frames = [create_frame(rng, has_scratch=index >= 40) for index in range(60)]
    entries = [create_entry(str(n), frame, "ab"[n >= 40]) for n, frame in enumerate(frames)]
    assert search_entries(entries) == Duplicates()
    duplicates = search_entries([*entries, create_entry("copy", ImageOps.mirror(frames[0]))])
    assert normalize_pairs(duplicates.confirmed + duplicates.probable) == {(0, 60)}


def test_low_contrast_copies_stay_in_one_split():
    rng = np.random.default_rng(0)
    entries = []
    for index in range(40):
        values = rng.uniform(40, 200, 3) + rng.normal(0, 2, (48, 48, 3))
        image = Image.fromarray(values.astype(np.uint8))
        entries.append(create_entry(f"{index}.png", image))
        entries.append(create_entry(f"{index}.jpg", encode_image(image, "JPEG", quality=70)))
    splits = [entry.split for entry in assign_splits(entries)]
    assert splits[::2] == splits[1::2]
    assert Counter(splits) == {"train": 52, "validation": 12, "test": 16}


def test_copies_of_stated_test_images_are_excluded_from_training():
    copies = [
        create_entry(name, encode(create_image(seed, 96)), split="train")
        for seed, (name, encode) in enumerate(COPY_ENCODERS.items())
    ]
    assert get_excluded_paths(create_photos(30, "test") + copies) == set(COPY_ENCODERS)


@pytest.mark.parametrize("split", ["", "test"])
def test_an_image_that_differs_by_a_defect_or_its_orientation_is_kept(split):
    scratched = create_image(0, 96)
    scratched.paste("white", (30, 30, 32, 33))
    entries = [
        *create_photos(20),
        create_entry("scratched", scratched, "b", split),
        create_entry("mirrored", ImageOps.mirror(create_image(1, 96)), "b", split),
        create_entry("rotated", create_image(2, 96).rotate(180), "b", split),
    ]
    assert get_excluded_paths(entries) == set()


def test_a_re_encoded_copy_with_another_label_is_kept_in_the_same_split():
    copies = [
        create_entry(f"{n}.jpg", encode_image(create_image(n, 96), "JPEG"), "b") for n in range(20)
    ]
    splits = [entry.split for entry in assign_splits(create_photos(20) + copies)]
    assert splits[:20] == splits[20:]
    assert set(splits) == {"train", "validation", "test"}


def test_roboflow_variants_stay_in_one_split_whatever_their_pixels():
    entries = [
        create_entry(f"{n // 3 % 20}_jpg.rf.{n:032x}.jpg", create_image(n), "ab"[n // 60])
        for n in range(120)
    ]
    splits = [entry.split for entry in assign_splits(entries)]
    assert splits[::3] == splits[1::3] == splits[2::3]
    assert Counter(splits) == {"train": 78, "validation": 18, "test": 24}


def test_a_name_that_a_whole_class_shares_is_ignored():
    entries = [create_entry(f"image_jpg.rf.{n:032x}.jpg", create_image(n)) for n in range(40)]
    assert search_entries(entries) == Duplicates()


@pytest.mark.parametrize(("variant_count", "excluded_count"), [(0, 0), (5, 5), (18, 20)])
def test_a_name_across_a_stated_split_needs_matching_pixels(variant_count, excluded_count):
    entries = []
    for n in range(20):
        variant = ImageEnhance.Brightness(create_image(n, 96).rotate(7 * n + 5)).enhance(0.8)
        image = variant if n < variant_count else create_image(100 + n, 96)
        entries.append(
            create_entry(f"test/{n}_jpg.rf.{0:032}.jpg", create_image(n, 96), split="test")
        )
        entries.append(create_entry(f"train/{n}_jpg.rf.{1:032}.jpg", image, split="train"))
    expected = {f"train/{n}_jpg.rf.{1:032}.jpg" for n in range(excluded_count)}
    assert get_excluded_paths(entries) == expected


def test_a_file_that_becomes_unreadable_is_not_confirmed():
    entries = [*create_photos(5), create_entry("copy", encode_image(create_image(0, 96), "JPEG"))]
    images = np.stack([entry.read(Decoder(32).decode) for entry in entries])
    duplicates = find_duplicates(images, entries, lambda *_: np.asarray("missing"), True)
    assert duplicates == Duplicates()
