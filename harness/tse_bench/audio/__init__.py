"""Decoding, validating, resampling and writing audio."""
