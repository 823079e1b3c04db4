"""Plumbing that knows nothing of programs: errors, files, processes and progress."""
