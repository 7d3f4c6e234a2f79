"""What a branch or a local folder would change, with secrets hidden."""
