"""The files in a station's state folder."""
