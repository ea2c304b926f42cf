"""The compiled parts of `pairs`, and the steps that the searches' own kernels inline."""
