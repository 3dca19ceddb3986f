"""What `evaluate` reads and writes: labelled sets of scan files, and the report."""
