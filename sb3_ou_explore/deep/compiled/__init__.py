"""What torch would do for an MLP, as numba kernels that work in place on the torch tensors.

``route`` hands out an engine while the ``conditions`` hold. ``layout`` and ``workspace`` describe a model to the
kernels, ``engine``, ``engines`` and ``feed`` call them, and ``kernels`` has their entry points. Values are stored as
(units, batch), so that idle units can be skipped.
"""
