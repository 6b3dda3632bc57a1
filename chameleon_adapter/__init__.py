"""Chameleon (Lu et al., arXiv:2304.09842) on the `tot` engine: a plan is a path."""
