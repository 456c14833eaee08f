"""Reading pictures and clips, as they are displayed."""
