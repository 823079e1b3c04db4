"""Records one call of a program as a graph.

The program runs under `hooks` while OneFlow writes a `job`, which `importer` reads. OneFlow does
not record which tensors share memory, so `views` marks that, and `functionalize` then replaces each
in-place write with ops that have no side effects. `call` and `numbers` answer where Python asks for
a tensor's value.
"""
