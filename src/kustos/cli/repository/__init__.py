"""What the commands that read a repository, with no cluster, share."""
