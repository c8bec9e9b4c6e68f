"""Running a trained model outside a trainer."""
