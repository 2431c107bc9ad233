# One GPU for each worker. Its nodes may be pre-emptible; the head has no toleration, and so stays off them.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: medsweep
    behavior: merge
    literals:
      - MEDSWEEP_AUTOSCALE=nodes=8,cpus=4,gpus=1
patches:
  - target: {kind: RayCluster}
    patch: |
      - {op: add, path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources/limits/nvidia.com~1gpu, value: 1}
      - op: add
        path: /spec/workerGroupSpecs/0/template/spec/tolerations
        value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
