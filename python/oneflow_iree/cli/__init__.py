"""The commands: `oneflow-iree`, `oneflow-translate` and `oneflow-opt`.

Options are parsed before NumPy, MLIR or OneFlow is imported, so that `--help` and usage errors are
instant. That is why a command imports those layers inside its functions.
"""
