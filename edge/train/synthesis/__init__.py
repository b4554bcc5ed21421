"""Rendered text, and the degradations and augmentations of training images."""
