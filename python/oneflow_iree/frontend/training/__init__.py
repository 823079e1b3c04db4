"""An nn.Graph with an optimizer, as a program that takes one step at each call.

`settings` reads what the graph asks for, and `backward` runs its `build`. `update` writes the new
parameters as ops, from `optimizers` and `schedules`. `step` joins the parts.
"""
