"""`tse-bench trials` and `listen`: selecting and listing individual trials."""
