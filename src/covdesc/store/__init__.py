"""The model file, its formats and their migrations."""
