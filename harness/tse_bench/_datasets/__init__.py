"""Reading a suite's audio into the cache, and downloading its data."""
