"""The typed functions behind `frame.id3`. A lazy frame gives a lazy frame, and an eager one an eager one."""
