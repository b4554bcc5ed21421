"""Read crops with any model."""
