# Nothing passes but DNS and what the policies below allow. The cluster's network plugin must enforce them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default
  namespace: evalfarm
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
  namespace: evalfarm
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: redis }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: coordinator }
        - podSelector:
            matchLabels: { app.kubernetes.io/name: worker }
      ports: [{ port: 6379 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coordinator
  namespace: evalfarm
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: coordinator }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: coordinator }
        - podSelector:
            matchLabels: { app.kubernetes.io/name: worker }
        # Give this label to the namespaces of your ingress controller, your Prometheus and your CI.
        - namespaceSelector:
            matchLabels: { evalfarm-client: "true" }
      ports: [{ port: 7400 }]
  egress:
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: redis }
      ports: [{ port: 6379 }]
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: coordinator }
      ports: [{ port: 7400 }]
    # Postgres and S3. Narrow this to their addresses, and add any other port that they use.
    - ports: [{ port: 5432 }, { port: 443 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: worker
  namespace: evalfarm
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: worker }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { evalfarm-client: "true" }
      ports: [{ port: 7402 }]
    # Each sandbox first tries to reach a listener on its worker. Only its own namespace's policy may be what stops it.
    - from:
        - namespaceSelector:
            matchLabels: { evalfarm-sandboxes: "true" }
      ports: [{ port: 32768, endPort: 60999 }]
  egress:
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: redis }
      ports: [{ port: 6379 }]
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: coordinator }
      ports: [{ port: 7400 }]
    # Model providers, package registries, S3 and the cluster's API server. Add any other port that they use.
    - ports: [{ port: 443 }, { port: 6443 }]
