apiVersion: v1
kind: Service
metadata:
  name: medsweep-mlflow
spec:
  selector: {medsweep/role: mlflow}
  ports:
    - {port: 5000}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: medsweep-mlflow
spec:
  podSelector:
    matchLabels: {medsweep/role: mlflow}
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: medsweep/role, operator: In, values: [ray]}]
      ports:
        - {port: 5000}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: medsweep-mlflow
spec:
  strategy: {type: Recreate}  # no old server may write while the schema changes
  selector:
    matchLabels: {medsweep/role: mlflow}
  template:
    metadata:
      labels: {medsweep/role: mlflow}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: migrate  # a newer image's server refuses the older schema
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          image: medsweep
          command: [mlflow, db, upgrade, postgresql+psycopg2://mlflow@medsweep-postgres/mlflow]
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: medsweep-postgres, key: password}
          resources:
            requests: {cpu: 250m, memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
      containers:
        - name: mlflow
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          image: medsweep
          command:
            - mlflow
            - server
            - --host=0.0.0.0
            - --port=5000
            - --workers=2
            - --allowed-hosts=medsweep-mlflow:5000,localhost:*,127.0.0.1:*
            - --backend-store-uri=postgresql+psycopg2://mlflow@medsweep-postgres/mlflow
            - --artifacts-destination=$(MEDSWEEP_STORAGE)/mlflow-artifacts
          envFrom:
            - configMapRef: {name: medsweep}
            - secretRef: {name: medsweep-credentials}
          env:
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
            - name: PGPASSWORD  # here, and not in the URI, which MLflow may print
              valueFrom:
                secretKeyRef: {name: medsweep-postgres, key: password}
          resources:
            requests: {cpu: 250m, memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          readinessProbe:
            httpGet: {path: /health, port: 5000}
          livenessProbe:
            httpGet: {path: /health, port: 5000}
            initialDelaySeconds: 120
            timeoutSeconds: 10
