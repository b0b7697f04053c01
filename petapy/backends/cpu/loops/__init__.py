"""The Numba functions that stages name. A module here is imported only when its code is not in the cache."""
