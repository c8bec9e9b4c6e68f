"""Parts that compute the training loss."""
