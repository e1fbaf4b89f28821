"""The architectures, their shared blocks and the model file."""
