# An overlay lists this under `transformers`, which run after its patches.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - replacements.yaml
