"""usage: petsc_cube.py SIDE ITERATIONS
Runs so many iterations of PETSc's conjugate gradients, with block Jacobi, on a cube of SIDE points
a side. Prints PETSc's own time for the solve, if the residual has fallen."""
import sys

from petsc4py import PETSc

side, iterations = int(sys.argv[1]), int(sys.argv[2])
grid = PETSc.DMDA().create([side] * 3, stencil_width=1, stencil_type=PETSc.DMDA.StencilType.STAR)
matrix = grid.createMat()
# The grid's matrix has its pattern, filled with zeros.
starts, columns, values = matrix.getValuesCSR()
matrix.setValuesCSR(starts, columns, values - 1.0)
matrix.assemble()
matrix.shift(7.0)

solution, right = matrix.createVecs()
right.set(1.0)
solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("cg")
solver.getPC().setType("bjacobi")
solver.setTolerances(rtol=1e-8, max_it=iterations)

PETSc.Log.begin()
done = 0
while done < iterations:
    solver.solve(right, solution)
    done += solver.getIterationNumber()
if not (matrix * solution - right).norm() < 1e-4 * right.norm():
    sys.exit("the solver did not converge")
seconds = PETSc.Log.Event("KSPSolve").getPerfInfo()["time"]
PETSc.Sys.Print(f"result petsc {seconds} s")
