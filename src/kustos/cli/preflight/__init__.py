"""`kustos preflight`: finds the running controllers, compares their Kustomizations, and prints a report."""
