"""What a person can ask of a Kustomization. The commands and the status page both act through here."""
