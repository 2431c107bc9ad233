# MLflow on PostgreSQL, for the overlays that have no tracker yet.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - mlflow.yaml
  - postgres.yaml
