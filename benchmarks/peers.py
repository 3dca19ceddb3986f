"""The other ways to find and name faces in a depth image, each at the setting that serves it best on real scans."""

import importlib.util
from pathlib import Path
from typing import Any

import cv2
import dlib
import mediapipe
import numpy as np
import open3d

from nasion.pipeline import RangeImage
from nasion.pipeline.support.arrays import Floats

cv2.setNumThreads(1)
LIGHT = np.array([0, -0.5, -0.866], np.float32)


def _surface(image: RangeImage, blur_mm: float, wanted_pitch_mm: float = 0) -> tuple[Floats, Floats, Floats, float]:
    """The blurred depth, its slopes across and down, and the nearest thing's distance. 640 × 480 is never resized."""
    depth = image.depth_mm
    sample = depth[::8, ::8]
    near_mm = float(np.percentile(sample[sample > 0], 2))
    pitch_mm = near_mm / image.camera.fx
    if wanted_pitch_mm and depth.shape != (480, 640):
        zoom, pitch_mm = pitch_mm / wanted_pitch_mm, wanted_pitch_mm
        depth = cv2.resize(depth, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
    blurred = cv2.GaussianBlur(np.where(depth > 0, depth, near_mm + 400), (0, 0), blur_mm / pitch_mm)
    across, down = (cv2.Sobel(blurred, cv2.CV_32F, x, 1 - x, scale=1 / (8 * pitch_mm)) for x in (1, 0))
    return blurred, across, down, near_mm


class Dlib:
    """HOG on depth lit from 30° above, and the ResNet embedding. Upright faces only."""

    def __init__(self) -> None:
        folder = Path(importlib.util.find_spec("face_recognition_models").origin).parent / "models"
        self._detector = dlib.get_frontal_face_detector()
        self._aligner = dlib.shape_predictor(str(folder / "shape_predictor_5_face_landmarks.dat"))
        self._embedder = dlib.face_recognition_model_v1(str(folder / "dlib_face_recognition_resnet_model_v1.dat"))

    @staticmethod
    def picture(image: RangeImage) -> np.ndarray:
        _, across, down, _ = _surface(image, 4, 1.5)
        lit = (across * LIGHT[0] + down * LIGHT[1] - LIGHT[2]) / np.sqrt(across * across + down * down + 1)
        return (255 * np.clip(lit, 0, 1)).astype(np.uint8)

    def detect(self, image: RangeImage) -> Any:
        return self._detector.run(self.picture(image), 0, -0.25)[0]

    def embeddings(self, image: RangeImage) -> list[Floats]:
        grey = self.picture(image)
        colour, boxes = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), self._detector.run(grey, 0, -0.25)[0]
        return [np.array(self._embedder.compute_face_descriptor(colour, self._aligner(grey, box))) for box in boxes]


class MediaPipe:
    """Both range models, on a 180 mm depth ramp with a little shading."""

    def __init__(self) -> None:
        self._models = [mediapipe.solutions.face_detection.FaceDetection(model_selection=which) for which in (0, 1)]

    def detect(self, image: RangeImage) -> list[Any]:
        blurred, across, down, near_mm = _surface(image, 2, 1.5)
        grey = np.clip(1 - (blurred - near_mm) / 180, 0, 1) * (0.7 + 0.3 / np.sqrt(across * across + down * down + 1))
        colour = cv2.cvtColor((255 * grey).astype(np.uint8), cv2.COLOR_GRAY2RGB)
        return [face for model in self._models for face in model.process(colour).detections or []]


def icp_cloud(image: RangeImage, nose_tip: Floats) -> Any:
    """A 110 mm crop around a given nose tip, blurred by 3 mm, in 4 mm voxels."""
    window = image.window(nose_tip, 130)
    points = RangeImage(_surface(window, 3)[0] * (window.depth_mm > 0), window.camera).points() - nose_tip
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points[np.linalg.norm(points, axis=1) < 110]))
    cloud = cloud.voxel_down_sample(4)
    cloud.estimate_normals()
    return cloud


def icp_distance(probe: Any, enrolled: Any) -> float:
    """Point-to-plane ICP, then the RMS of the best 60% of distances."""
    registration = open3d.pipelines.registration
    found = registration.registration_icp(
        probe, enrolled, 15, np.eye(4), registration.TransformationEstimationPointToPlane()
    )
    distances = np.sort(
        open3d.geometry.PointCloud(probe).transform(found.transformation).compute_point_cloud_distance(enrolled)
    )
    return float(np.sqrt(np.mean(distances[: len(distances) * 3 // 5] ** 2)))
