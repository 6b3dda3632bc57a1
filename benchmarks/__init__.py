"""Replays, simulations and speed runs. Not part of the wheel."""
