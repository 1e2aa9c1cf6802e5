# Copies the store of a 0.1.0 farm from its volume to Postgres and S3, while no coordinator runs. The volume stays as it is.
#   1. Write ../storage.env, and enable `components: [migrate]` in ../kustomization.yaml.
#   2. kubectl -n evalfarm scale deployment/coordinator --replicas 0
#      kubectl -n evalfarm wait pod -l app.kubernetes.io/name=coordinator --for delete
#   3. kubectl apply -k k8s
#      kubectl -n evalfarm wait job/migrate --for condition=Complete --timeout 24h
#   4. Disable the component again, and: kubectl apply -k k8s && kubectl -n evalfarm delete job/migrate
# Once you trust the copy: kubectl -n evalfarm delete pvc/coordinator
# A tool that prunes would delete the volume at step 4, so exempt it first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [job.yaml]
replicas: [{ name: coordinator, count: 0 }]
