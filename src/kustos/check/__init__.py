"""`kustos check`: a rehearsal of a whole repository on a local API server."""
