"""What the tasks that label pixels share: training, tiling, the result and its files."""
