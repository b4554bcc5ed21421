"""The JavaScript reader, and the page that shows it at work."""
