"""Images, data sets, synthetic text and degradations."""
