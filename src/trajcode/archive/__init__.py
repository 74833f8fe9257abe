"""Writing and reading archives: the choice of codecs, `Writer`, `Reader` and recovery."""
