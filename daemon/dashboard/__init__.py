"""The operator's page and the HTTP interface for other dashboards. To the bus it is one more client."""
