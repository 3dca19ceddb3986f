"""What the parts of a station say to each other.

`wire` is the framing, and `content` says how scans travel. `frames` is what sources send, `jobs` what workers get,
and `events` what the journal holds. `requests` is what subscribers and operators ask, with `health`, `enrolment`,
`sittings` and `maintenance` for four of their subjects.
"""
