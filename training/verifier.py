"""Write the default verifier's model."""

import numpy as np

from nasion.pipeline.head_model import HeadModel
from training.common import save_model
from training.face_points import face_points

if __name__ == "__main__":
    head = HeadModel.shipped()
    strength = np.r_[np.ones(len(head.identity)), np.full(len(head.expression), 0.7)]
    save_model("verifier", face_points(head, 3.0, np.diag(strength)) | {"sensor_mean": np.zeros(64, np.float32)})
