"""Recording a station's frames and results, and running them again.

`writer` and `reader` know the file, `recorder` fills it from a station, `playlist` says what a replay plays and when,
`player` sends that to a station, and `compare` says what came out differently.
"""

FORMAT_VERSION = 1
# The MCAP metadata record that holds the version, and the encoding of the frames' channels.
FORMAT_NAME = "nasion"
SUFFIX = ".mcap"
