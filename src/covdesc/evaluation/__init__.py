"""Scoring a recipe or a model on items that it has not seen."""
