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
  # KubeRay never retries a job whose head has been silent for 300 s, but does retry one whose submitter has failed.
  # So the submitter fails first: it has one life, which its probe ends after two minutes without the head.
  submitterConfig: {backoffLimit: 0}
  submitterPodTemplate:
    metadata:
      labels: {medsweep/role: ray}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 5  # its shell ignores SIGTERM
      affinity:  # it cannot report a node that is lost with it
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {ray.io/node-type: head}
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
          livenessProbe:
            exec:
              command: [sh, -c, 'wget --quiet --tries=1 --timeout=5 -O /dev/null "$RAY_DASHBOARD_ADDRESS/api/gcs_healthz"']
            periodSeconds: 10
            timeoutSeconds: 8
            failureThreshold: 12
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
