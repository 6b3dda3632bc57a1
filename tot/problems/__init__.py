"""Families of problems: how they are read, found and fetched."""
