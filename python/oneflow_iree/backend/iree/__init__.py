"""Drives IREE: its flags, the compile cache, and the workarounds for its known bugs."""
