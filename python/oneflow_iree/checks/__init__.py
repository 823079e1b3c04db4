"""Checks of compiled results against eager execution."""
