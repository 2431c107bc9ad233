# The ConfigMap's name ends in a hash of its content, so a changed setting changes the RayCluster, which then restarts.
# Kustomize must be told where Ray's resources use that name.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - {kind: RayCluster, path: spec/headGroupSpec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayCluster, path: spec/workerGroupSpecs/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayJob, path: spec/rayClusterSpec/headGroupSpec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayJob, path: spec/rayClusterSpec/workerGroupSpecs/template/spec/containers/envFrom/configMapRef/name}
      - {kind: RayJob, path: spec/submitterPodTemplate/spec/containers/envFrom/configMapRef/name}
