"""Votes among samples: the tally, its strategy, the plain question and the baselines."""
