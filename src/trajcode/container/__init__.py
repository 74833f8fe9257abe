"""The bytes of a .trj file: records, the index, and the framing of blocks."""
