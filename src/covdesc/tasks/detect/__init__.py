"""Finding a template in a scene."""
