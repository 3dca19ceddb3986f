"""The exceptions that nasion raises on purpose."""


class NasionError(Exception):
    """A refusal whose message tells the user the cause and, where there is one, the remedy."""
