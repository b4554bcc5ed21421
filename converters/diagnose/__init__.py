"""Find the step of a conversion at which its error comes in."""
