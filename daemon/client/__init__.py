"""Talking to a station's bus: requests, publishing scans and subscribing to events."""
