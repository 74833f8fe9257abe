"""Arrow tables to columns and back, for the formats that are built on Arrow."""
