"""Analyses of stored results that several commands share."""
