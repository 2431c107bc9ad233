# Gives each job a cluster like the long-lived one, less its GCS in Redis: a job's retry starts a new cluster anyway.
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: copy-cluster
replacements:
  - source: {kind: RayCluster, fieldPath: spec.rayVersion}
    targets: [{select: {kind: RayJob}, fieldPaths: [spec.rayClusterSpec.rayVersion], options: {create: true}}]
  - source: {kind: RayCluster, fieldPath: spec.authOptions}
    targets: [{select: {kind: RayJob}, fieldPaths: [spec.rayClusterSpec.authOptions], options: {create: true}}]
  - source: {kind: RayCluster, fieldPath: spec.enableInTreeAutoscaling}
    targets: [{select: {kind: RayJob}, fieldPaths: [spec.rayClusterSpec.enableInTreeAutoscaling], options: {create: true}}]
  - source: {kind: RayCluster, fieldPath: spec.autoscalerOptions}
    targets: [{select: {kind: RayJob}, fieldPaths: [spec.rayClusterSpec.autoscalerOptions], options: {create: true}}]
  - source: {kind: RayCluster, fieldPath: spec.headGroupSpec}
    targets: [{select: {kind: RayJob}, fieldPaths: [spec.rayClusterSpec.headGroupSpec], options: {create: true}}]
  - source: {kind: RayCluster, fieldPath: spec.workerGroupSpecs}
    targets: [{select: {kind: RayJob}, fieldPaths: [spec.rayClusterSpec.workerGroupSpecs], options: {create: true}}]
