"""Scan files, with one module for each format.

`errors`, `files`, `companions` and `references` load no compiled code, so any process can afford to import them.
"""
