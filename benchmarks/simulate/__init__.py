"""A simulated Game of 24 model, fitted to GPT-4's recorded replies. Its figures are simulated."""
