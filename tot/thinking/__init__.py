"""The parts that tasks are made of: generators, evaluators, choosers and baselines."""
