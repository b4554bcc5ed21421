"""Readers to copy into an app, the vectors that test them, and a page that shows one at work."""
