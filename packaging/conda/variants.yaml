mpich_release:
  - "4.3.2"
  - "5.0.2"
