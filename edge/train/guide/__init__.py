"""The Transformer recognizer whose attention guides the papers' losses."""
