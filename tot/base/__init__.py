"""Errors, text, files and concurrency: what every other layer uses."""
