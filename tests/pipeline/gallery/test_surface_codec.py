from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.face import Pose
from nasion.pipeline.gallery.surface_codec import decode_surface, encode_surface
from nasion.pipeline.picture import Picture
from nasion.pipeline.range_image import RangeImage
from nasion.pipeline.support.arrays import rigid


def surface(rows=20, columns=30, nearest=900.0, span=280.0):
    rng = np.random.default_rng(1)
    depth = (nearest + span * rng.random((rows, columns))) * (rng.random((rows, columns)) > 0.3)
    transform = rigid(Pose(10, 20, 30).rotation(), (1.0, 2.0, 3.0))
    return RangeImage(depth.astype(np.float32), Camera(750.0, 751.0, 10.5, -3.0), transform)


@given(st.integers(0, 40), st.integers(0, 40), st.floats(10, 5000))
def test_a_face_comes_back_within_a_hundredth_of_a_millimetre(rows, columns, nearest):
    before = surface(rows, columns, nearest)
    after = decode_surface(encode_surface(before))
    assert (after.camera, after.depth_mm.dtype) == (before.camera, np.float32)
    assert np.array_equal(after.transform, before.transform)
    assert np.array_equal(after.depth_mm > 0, before.depth_mm > 0)
    assert np.allclose(after.depth_mm, before.depth_mm, rtol=0, atol=0.01)
    assert encode_surface(decode_surface(encode_surface(after))) == encode_surface(after)


@pytest.mark.parametrize("shape", [(112, 112), (112, 112, 3)])
def test_a_crop_comes_back_exactly_and_a_cut_one_is_refused(shape):
    pixels = np.random.default_rng(2).integers(0, 256, shape, np.uint8)
    crop = Picture(pixels, Camera(600.0, 600.0, 55.0, 70.5), rigid(Pose(1, 2, 3).rotation(), (25.0, 0.0, 0.0)))
    data = encode_surface(replace(surface(), picture=crop))
    after = decode_surface(data)
    assert after.picture.camera == crop.camera
    assert np.array_equal(after.picture.pixels, pixels)
    assert np.array_equal(after.picture.from_depth, crop.from_depth)
    assert encode_surface(replace(after, picture=None)) == encode_surface(decode_surface(encode_surface(surface())))
    with pytest.raises(NasionError):
        decode_surface(data[:5000])


def test_a_whole_picture_is_never_stored():
    whole = Picture(np.ones((480, 640, 3), np.uint8), Camera(600.0, 600.0, 320.0, 240.0))
    with pytest.raises(NasionError, match="aligned crop"):
        encode_surface(replace(surface(), picture=whole))


def test_whole_millimetres_are_exact_over_any_range():
    before = surface(span=9000)
    before.depth_mm[:] = before.depth_mm.round()
    assert np.array_equal(decode_surface(encode_surface(before)).depth_mm, before.depth_mm)


def test_a_scanned_face_takes_under_half_its_size_in_memory(face_of):
    scanned = face_of(1).surface
    assert len(encode_surface(scanned)) < scanned.depth_mm.nbytes / 2


@given(st.integers(0, 400), st.integers(1, 255))
def test_damaged_bytes_are_refused_and_never_crash(position, change):
    data = bytearray(encode_surface(surface()))
    with pytest.raises(NasionError):
        decode_surface(bytes(data[:position]))
    data[position] ^= change
    with suppress(NasionError), np.errstate(all="ignore"):
        assert decode_surface(bytes(data)).depth_mm.shape == (20, 30)
