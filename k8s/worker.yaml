# The autoscaler sets the number of replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: evalfarm
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: worker }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "7402" }
    spec:
      serviceAccountName: worker
      enableServiceLinks: false
      # The drain, and time to remove sandboxes after it.
      terminationGracePeriodSeconds: 720
      containers:
        - name: worker
          image: evalfarm
          args:
            - worker
            - --driver=kubernetes
            - --concurrency=16
            - --drain-seconds=600
            - --metrics-host=0.0.0.0
            - --metrics-port=7402
            - --operator-config=/etc/evalfarm/operator.toml
          env:
            - { name: EVALFARM_SANDBOX_NAMESPACE, value: evalfarm-sandboxes }
            - { name: EVALFARM_TASK_NAMESPACE, value: evalfarm-tasks }
            # It fills each sandbox's volumes and relays its model calls, with Node, sh and tar.
            - { name: EVALFARM_RELAY_IMAGE, value: "node:22-slim" }
            - { name: EVALFARM_URL, value: "http://coordinator:7400" }
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: farm, key: redis-password }
            - { name: EVALFARM_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis" }
            - name: EVALFARM_TOKEN
              valueFrom:
                secretKeyRef: { name: farm, key: worker-token }
          envFrom:
            - secretRef: { name: provider-keys, optional: true }
          ports:
            - { name: http, containerPort: 7402 }
          # It answers once a pod has shown that the sandboxes' network is closed.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            seccompProfile: { type: RuntimeDefault }
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: operator-config, mountPath: /etc/evalfarm, readOnly: true }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: operator-config, configMap: { name: operator-config } }
