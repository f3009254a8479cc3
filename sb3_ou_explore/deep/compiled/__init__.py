"""SB3's update for the standard MLP as numba kernels that work in place on the torch tensors.

``mixin`` joins it to SB3, ``conditions`` says when it may run, ``engine`` holds the arrays, and the other
modules are kernels. Activations are stored as (units, batch), so that the rows of inactive units can be skipped.
"""
