"""Sinks pass a station's events on to other systems. `Sink` is the contract for a kind of your own."""

from nasion.daemon.settings.sinks import Secret, SinkSettings
from nasion.daemon.sinks.sink import RefusedEventError, Sink, SinkContext

__all__ = ["RefusedEventError", "Secret", "Sink", "SinkContext", "SinkSettings"]
