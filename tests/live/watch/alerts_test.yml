rule_files: [../../../deploy/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'pgdrill_finding{id="commit-lock", severity="warning", instance="db"}', values: "_ 1 stale"}
      - {series: 'pgdrill_finding{id="standby-under-lock", severity="critical", instance="db"}', values: "_x7 1 1"}
      - {series: 'pgdrill_finding{id="fan-out", severity="info", instance="db"}', values: "1x9"}
      - {series: 'pgdrill_queue_usage_ratio{instance="db"}', values: "0x4 0.3x4"}
      - {series: 'pgdrill_up{instance="db"}', values: "1x9"}
      - {series: 'pgdrill_updated_timestamp_seconds{instance="db"}', values: "0x9"}
      - {series: 'pgdrill_record_failures_total{instance="db"}', values: "0x6 1x2"}
    promql_expr_test:
      - {expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 0m, exp_samples: []}
      - expr: 'count by (alertname, id) (ALERTS{alertstate="firing"})'
        eval_time: 4m
        exp_samples: [{labels: '{alertname="NotifyWarning", id="commit-lock"}', value: 1}]
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="NotifyCritical"}', value: 1}
          - {labels: '{alertname="NotifyQueueFilling"}', value: 1}
          - {labels: '{alertname="PgdrillBlind"}', value: 1}
          - {labels: '{alertname="PgdrillCannotRecord"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'pgdrill_up{job="watch", instance="stopped"}', values: "1 1 stale"}
      - {series: 'up{job="watch", instance="stopped"}', values: "1 1 0x10"}
      - {series: 'pgdrill_up{job="watch", instance="retired"}', values: "1 1 stale"}
      - {series: 'up{job="watch", instance="retired"}', values: "1 1 stale"}
      - {series: 'pgdrill_up{job="watch", instance="well"}', values: "1x12"}
      - {series: 'up{job="watch", instance="well"}', values: "1x12"}
      - {series: 'pgdrill_sees_all_sessions{job="watch", instance="unprivileged"}', values: "0x12"}
      - {series: 'up{job="another", instance="unrelated"}', values: "0x12"}
    promql_expr_test:
      - expr: 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="PgdrillBlind", instance="stopped"}', value: 1}
          - {labels: '{alertname="PgdrillBlind", instance="unprivileged"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'pgdrill_headroom_used_ratio{instance="near"}', values: "0.85 0.9 0.85 0.9 NaN 0.85 0.9"}
      - {series: 'pgdrill_headroom_used_ratio{instance="burst"}', values: "0.3 0.3 0.3 0.3 1 0.3 0.3"}
      - {series: 'pgdrill_headroom_used_ratio{instance="unknown"}', values: "NaN NaN NaN NaN NaN NaN NaN"}
    promql_expr_test:
      - expr: 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
        eval_time: 6m
        exp_samples: [{labels: '{alertname="NotifyNearCeiling", instance="near"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'pgdrill_listeners{instance="crashed"}', values: "1x9 0x20"}
      - {series: 'pgdrill_listeners{instance="most"}', values: "30x9 4x20"}
      - {series: 'pgdrill_listeners{instance="restarted"}', values: "5x9 0 5x19"}
      - {series: 'pgdrill_listeners{instance="unknown"}', values: "5x9 NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN"}
      - {series: 'pgdrill_listeners{instance="none"}', values: "0x30"}
    promql_expr_test:
      - expr: 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="NotifyListenersVanished", instance="crashed"}', value: 1}
          - {labels: '{alertname="NotifyListenersVanished", instance="most"}', value: 1}
