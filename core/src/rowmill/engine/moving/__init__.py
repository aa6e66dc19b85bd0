"""Reading batches from the source and writing them to the outputs."""
