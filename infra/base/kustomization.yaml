# Ray, Redis and a job for each sweep. Apply an overlay, and not this: the jobs get their clusters there.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ray-cluster.yaml
  - ray-jobs.yaml
  - redis.yaml
  - network-policies.yaml
patches:
  - path: ray-job-settings.yaml
    target: {kind: RayJob}
configurations:
  - name-references.yaml
configMapGenerator:
  - name: medsweep
    literals:
      - SWEEP_FLAGS=
      - MEDSWEEP_AUTOSCALE=nodes=8,cpus=4  # keep it equal to the worker group: Ray cannot tell a sweep
      - MEDSWEEP_CACHE=/cache
      - MEDSWEEP_CACHE_GB=20
      - RAY_JOB_STOP_WAIT_TIME_S=20
