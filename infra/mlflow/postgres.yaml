apiVersion: v1
kind: Service
metadata:
  name: medsweep-postgres
spec:
  selector: {medsweep/role: postgres}
  ports:
    - {port: 5432}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: medsweep-postgres
spec:
  podSelector:
    matchLabels: {medsweep/role: postgres}
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: medsweep/role, operator: In, values: [mlflow]}]
      ports:
        - {port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: medsweep-postgres
spec:
  serviceName: medsweep-postgres
  selector:
    matchLabels: {medsweep/role: postgres}
  template:
    metadata:
      labels: {medsweep/role: postgres}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          image: postgres:16.15-bookworm
          env:
            - {name: POSTGRES_USER, value: mlflow}
            - {name: PGDATA, value: /data/postgres}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: medsweep-postgres, key: password}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {cpu: "2", memory: 1Gi}
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=mlflow]}
          livenessProbe:
            tcpSocket: {port: 5432}
            initialDelaySeconds: 120
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
