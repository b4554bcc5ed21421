"""Train and fine-tune the pipeline."""
