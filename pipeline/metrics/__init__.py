"""Measuring error rates on labelled scans, and fitting to them."""
