"""Pictures on their way through a station."""

import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.rig import laser_scan, results_of
from nasion.daemon import Publisher
from nasion.daemon.protocol.content import pack, unpack, unpack_depth, without_pictures
from nasion.daemon.protocol.requests import Enroll, GetSample
from nasion.drivers import read_scan, write_scan
from nasion.drivers.capture import ScanFile, Unreadable
from nasion.pipeline.camera import Camera
from nasion.pipeline.errors import NasionError
from nasion.pipeline.picture import Picture
from nasion.pipeline.scan import Mesh, Texture, mirror

SKIN = 200, 150, 120


def sample_of(client, result, name):
    reply, buffers = client.exchange(GetSample(client.ask(Enroll(name, result.seq, force=True)).sample_id))
    return unpack_depth(reply.layout, buffers)


def publish_each_form(station, folder):
    """The results of one coloured scan as a depth image, a mesh and a file."""
    scan, after = laser_scan(1), station.head()
    pixels = np.full((400, 400, 3), SKIN, np.uint8)
    write_scan(folder / "scan.png", replace(scan, picture=Picture.registered(pixels, (200, 200), scan.camera)))
    with Publisher("forms", station.state) as publisher:
        publisher.publish_depth(scan.depth_mm, *scan.camera.as_array(), 1, picture=pixels)
        colours = (SKIN + np.random.default_rng(0).uniform(-3, 3, scan.points().shape)) / 255
        publisher.publish_mesh(scan.points(), scan.triangles(), units="mm", colours=colours)
        publisher.publish_file(folder / "scan.png")
        with pytest.raises(NasionError, match="same view"):
            publisher.publish_depth(scan.depth_mm, *scan.camera.as_array(), 1, picture=pixels[:300])
    return results_of(station.client, after)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_an_infrared_picture_with_its_own_camera_survives_the_wire(dtype):
    offset = np.eye(4)
    offset[0, 3] = 15
    picture = Picture(np.arange(12, dtype=dtype).reshape(3, 4), Camera(5, 6, 2, 1), offset)
    back = unpack(*pack(replace(laser_scan(1), picture=picture, warnings=("a doubt",))))
    assert (back.picture.camera, back.picture.pixels.dtype, back.warnings) == (picture.camera, dtype, ("a doubt",))
    assert np.array_equal(back.picture.pixels, picture.pixels) and np.array_equal(back.picture.from_depth, offset)


def test_a_texture_survives_the_wire_and_one_that_does_not_fit_is_a_rejection():
    triangles = np.array([[0, 1, 2]], np.int32)
    texture = Texture((b"an image",), np.eye(3, 2, dtype=np.float32), triangles, np.zeros(1, np.int32))
    layout, buffers = pack(Mesh(np.eye(3), triangles, colours=np.eye(3, dtype=np.uint8), texture=texture))
    back = unpack(layout, buffers)
    assert back.texture.images == texture.images and np.array_equal(back.texture.coordinates, texture.coordinates)
    assert isinstance(unpack(layout, [*buffers[:3], buffers[3][:8], *buffers[4:]]), Unreadable)


def test_a_files_companion_images_are_left_out_where_pictures_are_off():
    scan = ScanFile(b"mesh", {"a.mtl": b"material", "skin/A.JPG": b"texture", "intrinsics.json": b"camera"})
    assert unpack(*without_pictures(*pack(scan))).sidecars == {"a.mtl": b"material", "intrinsics.json": b"camera"}


@pytest.mark.parametrize("pictures", [True, False])
def test_a_sample_that_is_enrolled_from_a_result_keeps_its_picture_unless_they_are_off(start, tmp_path, pictures):
    station = start(pictures=pictures)
    results = publish_each_form(station, tmp_path)
    crops = [sample_of(station.client, result, f"form {number}").picture for number, result in enumerate(results)]
    if pictures:
        assert np.allclose([crop.pixels[56, 56] for crop in crops], [SKIN] * 3, atol=4)
    else:
        assert crops == [None] * 3
    assert (station.client.scene(results[0].seq, picture=True).picture is not None) == pictures
    assert station.client.scene(results[0].seq).picture is None


def test_a_mirrored_source_gives_the_result_of_the_true_scan(station):
    scan, after = laser_scan(1, take=1), station.head()
    for mirrored in False, True:
        with Publisher("mirror", station.state, mirrored=mirrored) as publisher:
            publisher.publish(mirror(scan) if mirrored else scan)
    true, turned_back = results_of(station.client, after)
    assert turned_back.faces == true.faces and true.person_id
    assert np.array_equal(station.client.scene(turned_back.seq).depth_mm, scan.depth_mm)


def test_real_people_who_take_each_others_place_never_inherit_a_name(start, real_scans):
    """Each person's frontal scan is held before the camera with fresh noise. Every second person is a stranger."""
    rows = [row for row in json.loads((real_scans / "truth.json").read_text()) if row["set"] == "colour-near"]
    frontal = [row for row in rows if row["role"] == "probe" and row["faces"] and row["faces"][0]["angle"] < 15]
    probes = {row["person"]: row["file"] for row in frontal}
    visitors = sorted(probes)[:6]
    station, rng = start(), np.random.default_rng(0)
    for row in rows:
        if row["role"] == "enrol" and row["person"] in visitors[::2]:
            tried = station.client.try_scan("scan", read_scan(real_scans / row["file"]))
            station.client.ask(Enroll(row["person"], tried.seq))
    with station.camera() as camera:
        for person in visitors:
            scan = read_scan(real_scans / probes[person])
            noisy = ((scan.depth_mm + rng.normal(0, 0.5, scan.depth_mm.shape)) * (scan.depth_mm > 0) for _ in range(9))
            results = [camera.show(replace(scan, depth_mm=depth)) for depth in noisy]
            assert [(result.error, len(result.faces)) for result in results] == [(None, 1)] * 9, person
            identities = [result.faces[0].identity for result in results]
            assert {identity.person for identity in identities} == {person if person in visitors[::2] else None}
            assert identities[-1].evidence == ["shape", "picture"]
