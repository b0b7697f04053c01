"""Each module here turns ops into stages. All are imported at start-up, so none may import Numba."""
