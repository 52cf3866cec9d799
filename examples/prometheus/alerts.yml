groups:
  - name: provision
    rules:
      - alert: ProvisionCheckFailed
        expr: provision_audit_check_passed{status="fail"} == 0
        annotations:
          summary: "{{ $labels.id }} fails on {{ $labels.instance }}; run provision audit there"
      - alert: ProvisionCheckUnknown
        expr: provision_audit_check_passed{status="unknown"} == 0
        for: 1d
        annotations:
          summary: "{{ $labels.id }} could not be checked on {{ $labels.instance }} for a day"
      - alert: ProvisionAuditStale
        expr: time() - provision_audit_timestamp_seconds > 3 * 3600
        annotations:
          summary: "No audit has finished on {{ $labels.instance }} for three hours"
