"""usage: hdf5_file.py ROWS
Each rank writes a column of each dataset in one HDF5 file, so their bytes interleave. Each then
reads another's through MPI-IO, and rank 0 reads the whole file without it."""
import sys

import numpy as np
from mpi4py import MPI

import h5py

world, rows = MPI.COMM_WORLD, int(sys.argv[1])
table = np.random.default_rng(1).integers(1000, size=(rows, world.size, 8)).astype("f8")
layouts = {
    "contiguous": {},
    "chunked": {"chunks": (rows // 7, 1, 8)},
    "compressed": {"chunks": (rows // 7, 2, 8), "compression": "gzip", "compression_opts": 1},
}

with h5py.File("table.h5", "w", driver="mpio", comm=world) as file:
    for name, options in layouts.items():
        dataset = file.create_dataset(name, table.shape, "f8", **options)
        with dataset.collective:
            dataset[:, world.rank] = table[:, world.rank]
    file.create_dataset("independent", table.shape, "f8")[:, world.rank] = table[:, world.rank]

names = [*layouts, "independent"]
other = (world.rank + world.size // 2) % world.size
with h5py.File("table.h5", "r", driver="mpio", comm=world) as file:
    for name in names:
        dataset = file[name]
        with dataset.collective:
            assert np.array_equal(dataset[:, other], table[:, other]), name

if world.rank == 0:
    with h5py.File("table.h5", "r") as file:
        for name in names:
            assert np.array_equal(file[name], table), name
    print(f"{len(names)} datasets on {world.size} ranks")
