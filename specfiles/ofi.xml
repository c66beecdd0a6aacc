<?xml version="1.0" encoding="UTF-8"?>
<!-- ofi: shared memory in a host, libfabric in a site, TCP between sites.
     Copy this file, edit it, and pass it to mpirun -specfile. The schema is in tunables.md. -->
<specfile version="1">
  <link class="host">
    <device type="shm"/>
  </link>
  <link class="site">
    <device type="ofi"/>
  </link>
  <link class="wan">
    <device type="tcp"/>
  </link>
</specfile>
