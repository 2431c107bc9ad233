# The long-lived cluster, for `ray job submit`.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: medsweep
spec:
  rayVersion: 2.61.0
  upgradeStrategy: {type: Recreate}  # or a new image or setting reaches only the workers that start later
  authOptions:
    mode: token
    secretName: medsweep-ray  # its key auth_token
  gcsFaultToleranceOptions:
    redisAddress: medsweep-redis:6379
    redisPassword:
      valueFrom: &redis-password
        secretKeyRef: {name: medsweep-redis, key: password}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
    resources:
      requests: {cpu: 100m, memory: 512Mi}
      limits: {cpu: 500m, memory: 1Gi}
    securityContext: &unprivileged
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0"  # it runs drivers, and no trials
      object-store-memory: &store "1000000000"  # within /dev/shm
    template:
      metadata:
        labels: {medsweep/role: ray}
      spec:
        restartPolicy: Never
        securityContext: &non-root
          runAsNonRoot: true
          runAsUser: 1000
          fsGroup: 1000
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: medsweep
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            envFrom: &settings
              - configMapRef: {name: medsweep}
              - secretRef: {name: medsweep-credentials}  # the AWS_* keys, and MLflow's login if it has one
            env: &redis-url
              - name: MEDSWEEP_REDIS_PASSWORD
                valueFrom: *redis-password
              - name: MEDSWEEP_REDIS_URL
                value: redis://:$(MEDSWEEP_REDIS_PASSWORD)@medsweep-redis:6379/1
            resources:
              requests: {cpu: "1", memory: 6Gi}
              limits: {cpu: "2", memory: 6Gi}
            readinessProbe: &ready
              httpGet: {path: /api/healthz, port: 52365}
              initialDelaySeconds: 10
              timeoutSeconds: 5
            livenessProbe: &live
              httpGet: {path: /api/healthz, port: 52365}
              initialDelaySeconds: 30
              timeoutSeconds: 5
              failureThreshold: 60  # ten minutes, for the head to come back from Redis
            securityContext: *unprivileged
            volumeMounts: &mounts
              - {name: shared-memory, mountPath: /dev/shm}
              - {name: cache, mountPath: /cache}
        volumes: &volumes
          - name: shared-memory
            emptyDir: {medium: Memory, sizeLimit: 2Gi}
          - name: cache
            emptyDir: {sizeLimit: 24Gi}
  workerGroupSpecs:
    - groupName: workers
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {object-store-memory: *store}
      template:
        metadata:
          labels: {medsweep/role: ray}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: *non-root
          containers:
            - name: ray
              image: medsweep
              envFrom: *settings
              env: *redis-url
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
              readinessProbe: *ready
              livenessProbe: *live
              securityContext: *unprivileged
              volumeMounts: *mounts
          volumes: *volumes
