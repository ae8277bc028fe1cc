"""Asks a case again, in some other version, until chance is ruled out."""
