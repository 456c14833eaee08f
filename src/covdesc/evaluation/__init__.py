"""Statistics that the scores of any task can use."""
