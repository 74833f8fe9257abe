"""The ways to code a group of columns. `seam` says what a codec is, and `registry` lists them."""
