"""Files that are whole or absent, and checked on reading. Only this package opens HDF5."""
