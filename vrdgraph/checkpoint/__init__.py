"""The checkpoint format: serialising, loading, migrating, resuming and fine-tuning a model."""
