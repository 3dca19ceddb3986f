"""Recording a station's frames and results, and running them again.

| Module | Job |
|---|---|
| `recorder` | Fetches frames and results from a station |
| `writer`, `reader` | Write and read the MCAP file |
| `topics`, `annotations`, `viewer_schema` | Make the file's messages, which Foxglove and Lichtblick can draw |
| `foreign` | Reads ROS bags and RealSense recordings |
| `playlist`, `player` | Say what a replay plays and when, and send that to a station |
| `compare` | Says what came out differently |
| `scans` | Gives a recording's scans to a Python program |
"""

FORMAT_VERSION = 2
# The name of the MCAP metadata record that holds the version.
FORMAT_NAME = "nasion"
SUFFIX = ".mcap"
# nasion's own recordings, and those of ROS and RealSense.
REPLAYED_SUFFIXES = (SUFFIX, ".db3", ".bag")
