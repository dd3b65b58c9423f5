"""The networks: tensors in, tensors out. They are independent of files and of the harness."""
