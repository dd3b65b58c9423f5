"""Scoring outputs: resolving metrics, running judges and evaluating metrics."""
