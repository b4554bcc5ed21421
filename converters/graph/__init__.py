"""A model as a graph of operators, which is what rewrites and quantization work on."""
