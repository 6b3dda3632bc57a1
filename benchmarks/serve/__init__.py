"""`tot serve` under load: its cost beside a peer's, and a soak. The upstream is simulated."""
