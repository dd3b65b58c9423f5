"""Exchanging files with other programs: lists, inputs, outputs, arrays and downloads."""
