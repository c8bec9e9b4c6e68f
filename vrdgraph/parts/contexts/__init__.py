"""Parts that pass messages between objects."""
