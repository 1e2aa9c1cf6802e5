# Where workers create a pod for each attempt. Keep nothing else here: a worker could mount any Secret into a pod.
apiVersion: v1
kind: Namespace
metadata:
  name: evalfarm-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
    evalfarm-sandboxes: "true"
---
# Workers take no work unless this is enforced, and no other policy here allows anything.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: evalfarm-sandboxes
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: worker
  namespace: evalfarm-sandboxes
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete] }
  - { apiGroups: [""], resources: [pods/attach, pods/exec], verbs: [create, get] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch, list, delete] }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: worker
  namespace: evalfarm-sandboxes
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: worker }
subjects: [{ kind: ServiceAccount, name: worker, namespace: evalfarm }]
