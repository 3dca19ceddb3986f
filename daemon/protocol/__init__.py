"""What the parts of a station say to each other.

`wire` is the framing, `frames` what sources send, `jobs` what workers are given, `events` what the journal holds,
`requests` what subscribers and operators ask, and `health` the answer to a status request.
"""
