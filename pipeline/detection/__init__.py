"""Finding faces in range images."""
