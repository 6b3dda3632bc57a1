"""The plain data of a search: usage, budgets, calls and the tree."""
