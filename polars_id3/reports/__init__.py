"""Reports on a tree and a frame of rows. Each reads the frame once, and keeps only counts."""
