# Ray's pods take connections from each other and from KubeRay's operator. Each service has its policy beside it.
# People come in through `kubectl port-forward`, which Kubernetes' own access control guards.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: medsweep-ray
spec:
  podSelector:
    matchLabels: {medsweep/role: ray}
  ingress:
    - from:
        - podSelector:
            matchLabels: {medsweep/role: ray}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ray-system}
      ports:
        - {port: 8265}
