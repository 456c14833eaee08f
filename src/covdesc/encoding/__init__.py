"""From the covariances of an item to one descriptor."""
