"""Archives written out in the layouts of other tools."""
