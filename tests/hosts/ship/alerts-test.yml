rule_files: [examples/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'provision_audit_check_passed{id="a",status="pass"}', values: 1x1500 }
      - { series: 'provision_audit_check_passed{id="b",status="fail"}', values: 0x1500 }
      - { series: 'provision_audit_check_passed{id="c",status="unknown"}', values: 0x1500 }
      - { series: provision_audit_timestamp_seconds, values: 0x1500 }
    promql_expr_test:
      - expr: count by (alertname, id) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="ProvisionCheckFailed",id="b"}', value: 1 }
      - expr: count by (alertname, id) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - { labels: '{alertname="ProvisionCheckFailed",id="b"}', value: 1 }
          - { labels: '{alertname="ProvisionCheckUnknown",id="c"}', value: 1 }
          - { labels: '{alertname="ProvisionAuditStale"}', value: 1 }
