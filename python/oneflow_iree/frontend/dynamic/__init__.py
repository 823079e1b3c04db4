"""Derives dynamic sizes: the program is traced with a symbol for each."""
