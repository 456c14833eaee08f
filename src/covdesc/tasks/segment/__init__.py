"""Segmentation: a class for each pixel, learnt from strokes, masks or boxes."""
