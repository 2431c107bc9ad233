# Database 0 backs Ray's GCS. Database 1 holds sweeps' leases and live progress, and losing it loses no result.
apiVersion: v1
kind: Service
metadata:
  name: medsweep-redis
spec:
  selector: {medsweep/role: redis}
  ports:
    - {port: 6379}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: medsweep-redis
spec:
  podSelector:
    matchLabels: {medsweep/role: redis}
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: medsweep/role, operator: In, values: [ray]}]
      ports:
        - {port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: medsweep-redis
spec:
  serviceName: medsweep-redis
  selector:
    matchLabels: {medsweep/role: redis}
  template:
    metadata:
      labels: {medsweep/role: redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          image: redis:7.4.11-bookworm
          args: [--requirepass, $(PASSWORD), --dir, /data, --appendonly, "yes"]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: medsweep-redis, key: password}
          resources:
            requests: {cpu: 100m, memory: 1Gi}
            limits: {cpu: "1", memory: 1Gi}
          readinessProbe:
            tcpSocket: {port: 6379}
          livenessProbe:
            tcpSocket: {port: 6379}
            initialDelaySeconds: 30
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
