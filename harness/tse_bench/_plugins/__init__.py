"""Discovering and importing plugins, and validating what they register."""
