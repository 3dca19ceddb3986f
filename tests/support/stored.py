"""Files that earlier releases stored. Every later release has to open them, so they are never made again."""

from benchmarks.rig import ROOT

# Made by `nasion record` from simulated scans.
RECORDING_VERSION_1 = ROOT / "tests/daemon/recording/recording-version-1.mcap"
