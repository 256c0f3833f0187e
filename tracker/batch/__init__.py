"""Many files to one output directory, on worker processes or a cluster."""
