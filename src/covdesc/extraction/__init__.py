"""Recipes, and the extraction of descriptors from items."""
