"""Files: PVP, HDF5, images and other data sets."""
