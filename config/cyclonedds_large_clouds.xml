<?xml version="1.0" encoding="UTF-8"?>
<!-- Cyclone DDS's default socket buffer is smaller than one lidar scan. Raise net.core.rmem_max,
     and give this file to sparseg and to its subscribers as CYCLONEDDS_URI. -->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <Internal>
      <!-- A wish. With `min`, no node starts until rmem_max is that high. -->
      <SocketReceiveBufferSize max="10MB"/>
    </Internal>
  </Domain>
</CycloneDDS>
