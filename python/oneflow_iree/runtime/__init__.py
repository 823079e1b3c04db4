"""Calls compiled modules, and stores them in bundles. Nothing here needs OneFlow."""
