"""One package for each question that covdesc answers."""
