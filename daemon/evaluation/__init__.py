"""Measuring error rates on labelled scan files, and fitting a method to them."""
