"""What torch would do for an MLP, as numba kernels that work in place on the torch tensors.

``conditions`` says when they may run, ``layout`` and ``workspace`` describe a model to them, ``engine`` and ``feed``
call them, and the other modules are kernels. Values are stored as (units, batch), so that idle units can be skipped.
"""
