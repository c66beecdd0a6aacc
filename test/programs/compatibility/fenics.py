"""usage: fenics.py meshes|poisson
Partitions meshes and checks their ghost values, or solves a problem whose solution is known."""
import sys

import numpy as np
from mpi4py import MPI

import ufl
from dolfinx import fem, mesh

world = MPI.COMM_WORLD


def quadratic(x):
    return 1 + x[0] ** 2 + 2 * x[1] ** 2 + 3 * x[2] ** 2


def meshes():
    for side in range(12, 17):
        cube = mesh.create_unit_cube(world, side, side, side)
        assert world.allreduce(cube.topology.index_map(3).size_local) == 6 * side**3
        space = fem.functionspace(cube, ("Lagrange", 2))
        points = space.dofmap.index_map
        assert points.size_global == (2 * side + 1) ** 3
        assert world.allreduce(points.num_ghosts) > 0
        field = fem.Function(space)
        field.interpolate(quadratic)
        field.x.array[points.size_local :] = 0
        field.x.scatter_forward()
        assert np.allclose(field.x.array, quadratic(space.tabulate_dof_coordinates().T))


def poisson():
    from dolfinx.fem.petsc import LinearProblem

    cube = mesh.create_unit_cube(world, 10, 10, 10)
    space = fem.functionspace(cube, ("Lagrange", 2))
    exact = fem.Function(space)
    exact.interpolate(quadratic)
    cube.topology.create_connectivity(2, 3)
    boundary = fem.locate_dofs_topological(space, 2, mesh.exterior_facet_indices(cube.topology))
    u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
    found = LinearProblem(
        ufl.dot(ufl.grad(u), ufl.grad(v)) * ufl.dx,
        -12.0 * v * ufl.dx,
        bcs=[fem.dirichletbc(exact, boundary)],
        petsc_options_prefix="poisson",
        petsc_options={"ksp_type": "cg", "pc_type": "hypre", "ksp_rtol": 1e-12},
    ).solve()
    assert np.allclose(found.x.array, exact.x.array, rtol=1e-8)


{"meshes": meshes, "poisson": poisson}[sys.argv[1]]()
world.Barrier()
if world.rank == 0:
    print(f"{sys.argv[1]} on {world.size} ranks")
