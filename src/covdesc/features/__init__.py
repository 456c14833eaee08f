"""Per-pixel features: from a picture or clip to maps of channels."""
