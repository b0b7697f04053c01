"""A run's output as one HDF5 file. Nothing here imports h5py until a file is opened."""

from petapy.io.hdf5.reading import hdf5_model, hdf5_names, read_hdf5
from petapy.io.hdf5.writing import Hdf5Writer

# Its name in the output folder.
RUN_FILE = "run.h5"

__all__ = ["RUN_FILE", "Hdf5Writer", "hdf5_model", "hdf5_names", "read_hdf5"]
