"""Resolving names and TOML files to parts, systems, model sets, panels and suites."""
