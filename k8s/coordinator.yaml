apiVersion: apps/v1
kind: Deployment
metadata:
  name: coordinator
  namespace: evalfarm
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: coordinator }
  template:
    metadata:
      labels: { app.kubernetes.io/name: coordinator }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "7400" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: coordinator }
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: coordinator
          image: evalfarm
          args:
            - coordinator
            - --host=0.0.0.0
            - --port=7400
            - --operator-config=/etc/evalfarm/operator.toml
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: farm, key: redis-password }
            - { name: EVALFARM_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis" }
            - name: EVALFARM_WORKER_TOKEN
              valueFrom:
                secretKeyRef: { name: farm, key: worker-token }
          envFrom:
            - secretRef: { name: storage }
          ports:
            - { name: http, containerPort: 7400 }
          # Five minutes for the store's migrations.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          # Not /readyz, which fails with Redis: the Service would then drop workers' results and users' requests too.
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: operator-config, mountPath: /etc/evalfarm, readOnly: true }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: operator-config, configMap: { name: operator-config } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: coordinator
  namespace: evalfarm
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: coordinator }
---
apiVersion: v1
kind: Service
metadata:
  name: coordinator
  namespace: evalfarm
spec:
  selector: { app.kubernetes.io/name: coordinator }
  ports:
    - { name: http, port: 7400, targetPort: http }
