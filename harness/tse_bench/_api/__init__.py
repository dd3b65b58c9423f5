"""The Python API: `Bench` and `measure`."""
