"""The behaviour behind the `kustos/` annotations. Each module fills one or two slots of the Policy."""
