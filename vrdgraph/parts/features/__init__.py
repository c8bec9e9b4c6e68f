"""Parts that compute features of objects and pairs."""
