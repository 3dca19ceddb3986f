"""The HTTP API. An endpoint's docstring is its entry in the OpenAPI document."""

from nasion.daemon.dashboard.api import people, results, sittings, sources, station

ENDPOINTS = [
    endpoint for module in (results, people, sources, sittings, station) for endpoint in module.router.endpoints
]
