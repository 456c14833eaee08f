"""Classification: training, prediction, inspection and label maps."""
