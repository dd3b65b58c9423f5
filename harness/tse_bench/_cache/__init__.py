"""Content-addressed storage of audio and of the results of parts."""
