"""Read-only views of a cluster or a repository, behind the command line and the status page."""
