"""The commands. Each imports its implementation when it runs, which keeps `--help` fast."""
