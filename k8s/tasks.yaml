# Like sandboxes.yaml, for agent tasks, which run as root. They also need `root = true` in operator.toml.
apiVersion: v1
kind: Namespace
metadata:
  name: evalfarm-tasks
  labels:
    pod-security.kubernetes.io/enforce: baseline
    evalfarm-sandboxes: "true"
---
# Workers take no work unless this is enforced, and no other policy here allows anything.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: evalfarm-tasks
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: worker
  namespace: evalfarm-tasks
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete] }
  - { apiGroups: [""], resources: [pods/attach, pods/exec], verbs: [create, get] }
  # For a verifier that must be closed to what the agent left running.
  - { apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [patch] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch, list, delete] }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: worker
  namespace: evalfarm-tasks
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: worker }
subjects: [{ kind: ServiceAccount, name: worker, namespace: evalfarm }]
