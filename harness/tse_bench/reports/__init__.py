"""From stored results to leaderboards and tables."""
