"""Our own prompts on a real model.

Each module named in `BENCHMARKS` has `async def measure(data, model, count) -> Outcomes`, where
`count` is None for its usual number of problems. Its first method is the baseline.
One that does not grade whole problems returns its `Figures` instead.
"""

BENCHMARKS = (
    "gsm8k",
    "code",
    "agent",
    "tabmwp",
    "game24",
    "extract",
    "rota",
    "optimize",
    "prompt",
    "presets",
)
