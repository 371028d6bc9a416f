"""Config, the training loop, checkpoints, records, evaluation and export."""
