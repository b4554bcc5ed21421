"""The networks, one a file, and the pipeline that joins them."""
