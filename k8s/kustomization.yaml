# Needs Kubernetes 1.30 or later, a secrets.env from make-secrets.sh, and a storage.env like storage.env.example.
# See docs/guides/run-a-farm.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - namespace.yaml
  - sandboxes.yaml
  - tasks.yaml
  - redis.yaml
  - coordinator.yaml
  - worker.yaml
  - autoscaler.yaml
  - network-policies.yaml

# Only to upgrade a farm that keeps its store on a volume. See migrate/kustomization.yaml.
# components: [migrate]

images:
  # Set newName to where you pushed docker/service.Dockerfile.
  - { name: evalfarm, newName: evalfarm, newTag: 0.1.0 }
  - { name: redis, newTag: 7-alpine }

# Their names end in a hash of their content, so a change replaces the pods that use them.
configMapGenerator:
  - name: operator-config
    namespace: evalfarm
    files: [operator.toml]
secretGenerator:
  - name: farm
    namespace: evalfarm
    envs: [secrets.env]
  - name: storage
    namespace: evalfarm
    envs: [storage.env]
