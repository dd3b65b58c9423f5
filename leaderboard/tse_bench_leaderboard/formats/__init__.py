"""The renderers that `--format` selects."""
