"""What is particular to one code generator or one kind of processor."""
