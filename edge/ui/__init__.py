"""What all commands share: options, the terminal and HTML pages."""
