"""Runs differential cases in OneFlow eager and in PyTorch. See `docs/second-opinion.md`."""
