"""Bytes and arrays packed by general compressors, with no model."""
