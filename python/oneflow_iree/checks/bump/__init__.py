"""Compares two toolchains on a lit suite and some models, and says whether a bump is safe."""
