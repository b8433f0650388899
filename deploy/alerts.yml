groups:
  - name: pgdrill
    rules:
      - alert: NotifyCritical
        expr: pgdrill_finding{severity="critical"} == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.id }} on {{ $labels.instance }}: see the newest incident's report"
      # A burst is over before anyone could act on it, so it is kept for five minutes.
      - alert: NotifyWarning
        expr: max_over_time(pgdrill_finding{severity="warning"}[5m]) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.id }} on {{ $labels.instance }}: see the newest incident's report"
      - alert: NotifyQueueFilling
        expr: pgdrill_queue_usage_ratio > 0.25
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The notification queue on {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
      # This holds for most of an hour, even if the watch was restarted and never saw them leave.
      - alert: NotifyListenersVanished
        expr: pgdrill_listeners <= (quantile_over_time(0.9, (pgdrill_listeners >= 0)[1h:30s]) >= 1) / 2
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Half of the listeners on {{ $labels.instance }} or more have gone, and {{ $value }} remain"
      # A figure that is not known is NaN, which the comparison leaves out of the mean.
      - alert: NotifyNearCeiling
        expr: avg_over_time((pgdrill_headroom_used_ratio >= 0)[5m:15s]) > 0.8
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of its ceiling for NOTIFY"
      # With --listen, a watch that has stopped has no metrics at all, and only its target remains.
      - alert: PgdrillBlind
        expr: >-
          pgdrill_up == 0
          or pgdrill_sees_all_sessions == 0
          or time() - pgdrill_updated_timestamp_seconds > 120
          or ((last_over_time(pgdrill_up[7d]) unless pgdrill_up) and on (job, instance) up)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "pgdrill watch on {{ $labels.instance }} has stopped, cannot reach its server, or lacks pg_monitor"
      - alert: PgdrillCannotRecord
        expr: increase(pgdrill_record_failures_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "pgdrill watch on {{ $labels.instance }} could not write an incident: is its disk full?"
