"""Our own vector kernels for a CPU."""
