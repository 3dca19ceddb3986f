"""Learn the face space of Colombo's classifier and its threshold."""

from nasion.drivers.simulator import Simulator
from nasion.pipeline.detection import colombo
from training.acquisitions import acquire, in_face_axes
from training.common import FIRST_PERSON, heads_folder, save_model

PEOPLE = 900


def main() -> None:
    simulator = Simulator(heads_folder(__doc__))
    scans = (acquire(simulator, FIRST_PERSON + n, laser=n % 2 == 0, seed=0, distractions=True) for n in range(PEOPLE))
    arrays = colombo.fit(map(in_face_axes, scans))
    print(f"{len(arrays['basis'])} eigenfaces, threshold {arrays['threshold_mm']:.2f} mm")
    save_model("colombo", arrays)


if __name__ == "__main__":
    main()
