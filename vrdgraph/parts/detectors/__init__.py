"""Parts that supply the objects."""
