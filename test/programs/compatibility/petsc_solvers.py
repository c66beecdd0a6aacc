"""usage: petsc_solvers.py SOLVES
Solves a Laplacian with PETSc's own solvers and with hypre, and SOLVES times with MUMPS.
Each right-hand side is made from a known solution, and the residual and the error are checked."""
import sys

import numpy as np
from petsc4py import PETSc

SIDE = 120


def laplacian():
    matrix = PETSc.Mat().createAIJ([SIDE**2, SIDE**2], nnz=(5, 4))
    for row in range(*matrix.getOwnershipRange()):
        i, j = divmod(row, SIDE)
        around = [(i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)]
        columns = [a * SIDE + b for a, b in around if 0 <= a < SIDE and 0 <= b < SIDE]
        matrix.setValues(row, [row, *columns], [4.0] + [-1.0] * len(columns))
    matrix.assemble()
    return matrix


def solve(matrix, method, preconditioner, seed):
    exact, right = matrix.createVecs()
    exact.array[:] = np.random.default_rng(seed).random(SIDE**2)[slice(*exact.getOwnershipRange())]
    matrix.mult(exact, right)
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType(method)
    solver.setTolerances(rtol=1e-12, max_it=2000)
    solver.getPC().setType(preconditioner)
    if method == "preonly":
        solver.getPC().setFactorSolverType("mumps")
    found = exact.duplicate()
    solver.solve(right, found)
    residual = (matrix * found - right).norm() / right.norm()
    error = (found - exact).norm() / exact.norm()
    assert residual < 1e-8 and error < 1e-6, (method, preconditioner, seed, residual, error)
    solver.destroy()


problem = laplacian()
cases = [("cg", "gamg"), ("bcgs", "asm"), ("pipecg", "hypre"), ("gmres", "hypre")]
cases += [("preonly", "cholesky" if i % 4 == 3 else "lu") for i in range(int(sys.argv[1]))]
for number, case in enumerate(cases):
    solve(problem, *case, seed=number)
PETSc.Sys.Print(f"{len(cases)} solves on {PETSc.COMM_WORLD.size} ranks")
