"""Labelled items: folders, manifests, duplicates and splits."""
