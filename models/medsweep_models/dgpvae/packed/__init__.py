"""Many trials as one set of tensors. K slots; the batch is the last axis, so that every loop is contiguous."""
