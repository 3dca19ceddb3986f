"""What `nasion tail` prints for a result."""

import pytest

from nasion.daemon.cli.event_lines import event_line
from nasion.daemon.protocol.events import Check, Methods, Result
from nasion.daemon.protocol.sittings import SittingCheck
from nasion.pipeline.face import Pose, Quality
from nasion.pipeline.report import FaceReport, Identity

KNOWN = Identity(decision="match", person="sim-01", person_id="1")
UNKNOWN = Identity(decision="unknown")


@pytest.mark.parametrize(
    ("identities", "fields", "text"),
    [
        ([KNOWN], {"person_id": "1"}, "sim-01 (for a better scan: hold still)"),
        ([UNKNOWN, UNKNOWN], {}, "unknown, unknown (scan again: hold still)"),
        (
            [UNKNOWN],
            {"expected": Check("1", False, "sim-01", "", "2", "sim-02")},
            "sim-02 [is NOT the expected sim-01]",
        ),
        ([KNOWN], {"sitting": SittingCheck("accepted", "left")}, "sim-01 [shot left: accepted]"),
        (
            [],
            {"warnings": ["the scale is a guess"], "replaces": 4},
            "no face [replaces 4] (warning: the scale is a guess)",
        ),
    ],
)
def test_a_result_shows_its_advice_check_and_warnings(identities, fields, text):
    origin = 0.0, 0.0, 0.0
    quality = Quality(0.47, ["hold still"])
    faces = [FaceReport(1, {"nose_tip": origin}, Pose(0, 0, 0), quality, (origin, origin), who) for who in identities]
    result = Result("a.wrl", None, faces, "vivid", "frame", "live", Methods(), 0, 0, 0, **fields)
    assert event_line(result).endswith(f"vivid/a.wrl: {text}")
