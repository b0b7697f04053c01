"""Each module here turns ops into stages. Runs with a warm cache import them too, so none may import Numba."""
