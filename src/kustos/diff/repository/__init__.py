"""A whole Flux repository, rendered from its files with no cluster."""
