"""Parts that score the predicates."""
