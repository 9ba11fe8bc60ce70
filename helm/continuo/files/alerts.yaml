# A Prometheus rule file. docs/operations/telemetry.md says what to do about each alert.
groups:
  - name: continuo
    rules:
      - alert: ContinuoStoreFailing
        expr: sum by (namespace, job) (rate(continuo_store_errors_total[3m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Runs are paused, because the store takes no writes.

      # Both APIs give these reasons, under different methods and codes.
      - alert: ContinuoRefusingRuns
        expr: |
          sum by (namespace, job, reason) (
            rate(continuo_calls_total{reason=~"QUEUE_FULL|STORE_FULL|STORE_UNAVAILABLE"}[3m])
          ) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: New runs are refused with {{ $labels.reason }}.

      - alert: ContinuoUpstreamLockedOut
        expr: |
          sum by (namespace, job, upstream, reason) (
            increase(continuo_runs_settled_total{reason=~"UPSTREAM_AUTH|UPSTREAM_QUOTA"}[10m])
          ) > 0
        labels:
          severity: critical
        annotations:
          summary: Runs on the upstream {{ $labels.upstream }} fail with {{ $labels.reason }}.

      # Rejected requests, filtered content and timeouts are the callers' doing, and do not count.
      - alert: ContinuoRunsFailing
        expr: |
          (
            sum by (namespace, job, upstream) (
              increase(continuo_runs_settled_total{reason=~"UPSTREAM_ERROR|UPSTREAM_RATE_LIMITED"}[15m])
            ) >= 3
          ) / sum by (namespace, job, upstream) (increase(continuo_runs_settled_total[15m])) > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The upstream {{ $labels.upstream }} fails {{ $value | humanizePercentage }} of its runs.

      - alert: ContinuoGenerationsLost
        expr: |
          sum by (namespace, job, upstream, reason) (
            increase(continuo_runs_settled_total{reason=~"UPSTREAM_LOST|UPSTREAM_OUTCOME_UNKNOWN"}[30m])
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: Runs on the upstream {{ $labels.upstream }} may have been billed, and failed with {{ $labels.reason }}.

      - alert: ContinuoQueueStuck
        expr: max by (namespace, job, upstream) (continuo_queue_age_seconds) > 600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A run has waited {{ $value | humanizeDuration }} for the upstream {{ $labels.upstream }}.

      - alert: ContinuoCommitsSlow
        expr: |
          histogram_quantile(
            0.99, sum by (namespace, job, le) (rate(continuo_commit_duration_seconds_bucket[5m]))
          ) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One commit in a hundred takes {{ $value | humanizeDuration }} or more.
