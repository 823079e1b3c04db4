"""Rewrites a graph's matmuls and convolutions in int8, given what calibration found.

`layers` finds them, `plans` chooses their numbers, and `rewriting` writes the ops. Running the
model, to calibrate it and to measure its error, is the job of `compiler.quantization`.
"""
