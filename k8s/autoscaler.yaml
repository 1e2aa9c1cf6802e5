# Needs an adapter that serves these two metrics, summed over the coordinators, through the external metrics API.
# Without one, there are minReplicas workers.
# With a Prometheus that labels the pods' series with `namespace`, prometheus-adapter's rule is:
#   externalRules:
#     - seriesQuery: '{__name__=~"evalfarm_queue_depth|evalfarm_jobs_running"}'
#       metricsQuery: sum(<<.Series>>{<<.LabelMatchers>>})
#       resources:
#         overrides: { namespace: { resource: namespace } }
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker
  namespace: evalfarm
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: worker }
  minReplicas: 2
  maxReplicas: 10
  # The larger wish wins. Both targets are a worker's --concurrency.
  metrics:
    - type: External
      external:
        metric: { name: evalfarm_queue_depth }
        target: { type: AverageValue, averageValue: "16" }
    # Keeps busy workers when the queue has emptied.
    - type: External
      external:
        metric: { name: evalfarm_jobs_running }
        target: { type: AverageValue, averageValue: "16" }
  behavior:
    # A new worker has to fetch its files again.
    scaleDown: { stabilizationWindowSeconds: 600 }
