<?xml version="1.0" encoding="UTF-8"?>
<!-- myrinet, ucx and xsite-myrinet-tcp: shared memory in a host, UCX in a site, TCP between sites.
     Copy this file, edit it, and pass it to mpirun -specfile. The schema is in tunables.md. -->
<specfile version="1"
          note="Myrinet's GM and MX drivers no longer exist; UCX joins the hosts, on the best fabric it finds">
  <link class="host">
    <device type="shm"/>
  </link>
  <link class="site">
    <device type="ucx"/>
  </link>
  <link class="wan">
    <device type="tcp"/>
  </link>
</specfile>
