"""Regions of a feature map, and their covariances."""
