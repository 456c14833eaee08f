"""From descriptors to calibrated class probabilities."""
