"""Following a plant from batch to batch, so that each batch is judged against what is normal now."""
