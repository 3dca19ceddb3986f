"""Running one job over many scan files, on all cores or on a cluster."""
