<?xml version="1.0" encoding="UTF-8"?>
<!-- Cyclone DDS's default socket buffer is smaller than one lidar scan. Raise net.core.rmem_max,
     and set CYCLONEDDS_URI to this file for sparseg and for its subscribers. -->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <Internal>
      <!-- `max` is only a request. With `min`, a lower rmem_max would stop every node. -->
      <SocketReceiveBufferSize max="10MB"/>
    </Internal>
  </Domain>
</CycloneDDS>
