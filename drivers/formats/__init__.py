"""Scan files: one module a format. Only `errors`, `files` and `limits` are free of compiled code."""
