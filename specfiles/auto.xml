<?xml version="1.0" encoding="UTF-8"?>
<!-- auto: shared memory in a host, the fastest device that works in a site, TCP between sites.
     Copy this file, edit it, and pass it to mpirun -specfile. The schema is in tunables.md. -->
<specfile version="1">
  <link class="host">
    <device type="shm"/>
  </link>
  <link class="site">
    <device type="ofi"/>
    <device type="verbs"/>
    <device type="ucx"/>
    <device type="tcp"/>
  </link>
  <link class="wan">
    <device type="tcp"/>
  </link>
</specfile>
