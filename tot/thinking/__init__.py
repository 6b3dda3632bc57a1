"""The parts that tasks are made of: generators and evaluators."""
