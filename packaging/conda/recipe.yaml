# packaging/make-conda builds this with rattler-build, from the binary tarball. That brings its own
# libraries, so the package asks for no release of any that an environment might pin.
outputs:
  - package:
      name: mpich-vmi
      version: ${{ env.get("VMI_VERSION") }}
    source:
      path: ${{ env.get("VMI_TREE") }}
      use_gitignore: false
    build:
      script: cp -a bin include lib libexec share "$PREFIX"
      dynamic_linking:
        binary_relocation: false
    requirements:
      run:
        - __glibc >=2.28
      run_constraints:
        - mpich * vmi_*
    tests:
      - script: mpirun -np 2 true
    about:
      summary: An MPI for jobs that span several clusters

  # Other packages ask for mpich by name, and for a release whose ABI we have.
  - package:
      name: mpich
      version: ${{ mpich_release }}
    build:
      string: vmi_0
    requirements:
      run:
        - ${{ pin_subpackage("mpich-vmi", exact=True) }}
        - mpi 1.0.* mpich
    about:
      summary: Makes MPICH-VMI the MPICH of an environment
