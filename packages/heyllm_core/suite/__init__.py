"""The suite format: YAML 1.2, kinds, refs and templates."""
