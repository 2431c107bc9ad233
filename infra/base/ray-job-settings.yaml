# What all jobs share.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: any
spec:
  suspend: true
  backoffLimit: 5  # a retry runs the same command on a new cluster, and so resumes the sweep
  shutdownAfterJobFinishes: true
  # Anyone who can list Ray's jobs can read this, so it never holds a secret.
  runtimeEnvYAML: |
    env_vars:
      PYTHONUNBUFFERED: "1"
  submitterPodTemplate:
    metadata:
      labels: {medsweep/role: ray}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: medsweep
          envFrom:
            - configMapRef: {name: medsweep}  # its shell expands SWEEP_FLAGS
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
