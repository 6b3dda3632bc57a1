"""The machinery of one search: the tree's growth, concurrency, the budget and the accounts."""
