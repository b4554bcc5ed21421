"""Our checkpoint format, the authors' files, and the loading of both."""
