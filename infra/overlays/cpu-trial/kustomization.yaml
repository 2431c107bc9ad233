# A small trial on CPUs and simulated patients, with its own S3 server.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: medsweep
resources: [../../base, ../../mlflow, s3.yaml]
transformers: [../../base/copy-cluster]
images:
  - {name: medsweep, newName: registry.example.org/medsweep, newTag: 0.2.0}  # yours
configMapGenerator:
  - name: medsweep
    behavior: merge
    literals:
      - SWEEP_FLAGS=--data demo --preset quick
      - MEDSWEEP_AUTOSCALE=nodes=2,cpus=2
      - MEDSWEEP_STORAGE=s3://medsweep/storage
      - AWS_ENDPOINT_URL=http://medsweep-s3:8333
      - AWS_DEFAULT_REGION=us-east-1
      - AWS_EC2_METADATA_DISABLED=true
      - MLFLOW_TRACKING_URI=http://medsweep-mlflow:5000
patches:
  - target: {kind: RayCluster}
    patch: |
      - {op: replace, path: /spec/workerGroupSpecs/0/maxReplicas, value: 2}
      - op: replace
        path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources
        value:
          requests: {cpu: "2", memory: 8Gi}
          limits: {cpu: "2", memory: 8Gi}
