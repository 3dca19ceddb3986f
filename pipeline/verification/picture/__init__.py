"""Comparing faces by the scanner's colour or infrared picture."""
