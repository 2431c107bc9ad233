# SeaweedFS. It makes its one login from the AWS_* keys, and a bucket when it is first written to.
apiVersion: v1
kind: Service
metadata:
  name: medsweep-s3
spec:
  selector: {medsweep/role: s3}
  ports:
    - {port: 8333}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: medsweep-s3
spec:
  podSelector:
    matchLabels: {medsweep/role: s3}
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: medsweep/role, operator: In, values: [ray, mlflow]}]
      ports:
        - {port: 8333}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: medsweep-s3
spec:
  serviceName: medsweep-s3
  selector:
    matchLabels: {medsweep/role: s3}
  template:
    metadata:
      labels: {medsweep/role: s3}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: s3
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          image: chrislusf/seaweedfs:4.53
          command: [weed, server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0]
          args: [-volume.max=50, -master.volumeSizeLimitMB=256]
          envFrom:
            - secretRef: {name: medsweep-credentials}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {cpu: "1", memory: 1Gi}
          readinessProbe:
            tcpSocket: {port: 8333}
          livenessProbe:
            tcpSocket: {port: 8333}
            initialDelaySeconds: 60
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
