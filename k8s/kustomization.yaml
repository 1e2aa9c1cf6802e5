# Needs Kubernetes 1.29 or later, and a secrets.env from make-secrets.sh. See docs/guides/run-a-farm.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evalfarm

resources:
  - namespace.yaml
  - redis.yaml
  - coordinator.yaml
  - worker.yaml
  - autoscaler.yaml
  - network-policies.yaml

images:
  # Set newName to where you pushed docker/service.Dockerfile.
  - { name: evalfarm, newName: evalfarm, newTag: 0.1.0 }
  - { name: docker, newTag: 28-dind }
  - { name: redis, newTag: 7-alpine }

# Their names end in a hash of their content, so a change replaces the pods that use them.
configMapGenerator:
  - name: operator-config
    files: [operator.toml]
secretGenerator:
  - name: farm
    envs: [secrets.env]
