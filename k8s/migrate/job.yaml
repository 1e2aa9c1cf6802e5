apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  namespace: evalfarm
spec:
  template:
    metadata:
      # The network policies then let it reach Postgres and S3. It has no port named `http`, so the Service ignores it.
      labels: { app.kubernetes.io/name: coordinator }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: migrate
          image: evalfarm
          args: [migrate, --from=/data/store]
          envFrom:
            - secretRef: { name: storage }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: coordinator } }
        - { name: tmp, emptyDir: {} }
---
# As 0.1.0 declared it, so that a tool that prunes keeps it while it is copied.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: coordinator
  namespace: evalfarm
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 50Gi }
