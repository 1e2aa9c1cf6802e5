# For a Prometheus that scrapes one farm. No rule depends on a job's name.
groups:
  - name: evalfarm
    rules:
      - alert: EvalfarmCoordinatorDown
        expr: absent(evalfarm_runs_active)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The coordinator does not answer. Read its log; its runs go on once it is back.

      - alert: EvalfarmRedisDown
        expr: evalfarm_redis_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The coordinator cannot reach Redis, so no job starts. An empty Redis will do.

      - alert: EvalfarmNoWorkers
        expr: sum(evalfarm_queue_depth) > 0 and sum(evalfarm_workers{state="ready"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Jobs are waiting and no worker is ready. Read the workers' logs.

      - alert: EvalfarmWorkerUnready
        expr: evalfarm_workers{state="unready"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A worker is connected but cannot take jobs. Check its engine, its disk and its way to the coordinator.

      - alert: EvalfarmJobsUnplaceable
        expr: sum(evalfarm_jobs_unplaceable) > 0 and sum(evalfarm_workers{state="ready"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No worker has what some jobs need. Their run says what is missing.

      - alert: EvalfarmQueueSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(evalfarm_queue_wait_seconds_bucket[15m]))) > 300
        for: 30m
        labels: { severity: info }
        annotations:
          summary: One job in ten waits over five minutes for a worker, as in any large run. More workers would finish it sooner.

      - alert: EvalfarmAttemptErrors
        expr: sum(rate(evalfarm_attempts_total{status="error"}[10m])) / sum(rate(evalfarm_attempts_total[10m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of attempts end in a fault of the farm, a grader or a provider. Fix it, then resume their runs.

      - alert: EvalfarmJobsLost
        expr: sum(increase(evalfarm_job_retries_total{cause="lost"}[10m])) > 0
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: Jobs keep being lost and run again. Look for workers that are killed, or a Redis that restarts.

      - alert: EvalfarmUpstreamFailing
        expr: >
          sum by (upstream) (rate(evalfarm_model_calls_total{outcome="failed"}[10m]))
          / sum by (upstream) (rate(evalfarm_model_calls_total[10m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 10% of calls to {{ $labels.upstream }} fail. Check its key, its limits and its status page.

      - alert: EvalfarmSandboxesSlow
        expr: histogram_quantile(0.9, sum by (instance, le) (rate(evalfarm_sandbox_start_seconds_bucket[10m]))) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: One sandbox in ten takes over 10 s to start on {{ $labels.instance }}. Lower its concurrency, or check its engine.

      - alert: EvalfarmStoreFilling
        expr: evalfarm_store_free_bytes < 2 * 2^30
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The store's disk has under 2 GiB free. Delete runs, lower retention_days or grow the volume.
