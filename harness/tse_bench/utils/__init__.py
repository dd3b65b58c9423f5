"""Utilities that are independent of trials and audio: hashes, files, text, progress and processes."""
