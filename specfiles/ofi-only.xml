<?xml version="1.0" encoding="UTF-8"?>
<!-- ofi-only: libfabric even inside a host, for tests and benchmarks.
     Copy this file, edit it, and pass it to mpirun -specfile. The schema is in tunables.md. -->
<specfile version="1">
  <link class="host">
    <device type="ofi"/>
    <tunable name="rdmapipeline" value="16"/>
  </link>
  <link class="site">
    <device type="ofi"/>
  </link>
  <link class="wan">
    <device type="tcp"/>
  </link>
</specfile>
