# GPU workers, with MLflow in the cluster and your own bucket.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: medsweep
resources: [../../base, ../../mlflow]
transformers: [../../base/copy-cluster]
images:
  - {name: medsweep, newName: registry.example.org/medsweep, newTag: 0.2.0}  # yours
configMapGenerator:
  - name: medsweep
    behavior: merge
    literals:
      - MEDSWEEP_STORAGE=s3://your-bucket/medsweep
      - AWS_ENDPOINT_URL=https://s3.example.org  # leave it out for AWS itself
      - AWS_DEFAULT_REGION=us-east-1
      - MLFLOW_TRACKING_URI=http://medsweep-mlflow:5000
components: [../../gpu-workers]
