apiVersion: v1
kind: Namespace
metadata:
  name: evalfarm
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# It has rights only in the namespaces of sandboxes.yaml and tasks.yaml.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: worker
  namespace: evalfarm
