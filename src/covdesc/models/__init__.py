"""Recipes, training, prediction and the model file."""
