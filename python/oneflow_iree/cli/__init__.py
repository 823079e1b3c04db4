"""The commands: `oneflow-iree`, `oneflow-translate` and `oneflow-opt`."""
