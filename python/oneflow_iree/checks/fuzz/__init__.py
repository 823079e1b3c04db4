"""Compares seeded random programs with eager: `generator` writes them, and `campaign` runs them."""
