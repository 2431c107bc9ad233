"""A split as the user's `examples` gives it: arrays that stay on the device, or a Dataset that is read as needed."""
