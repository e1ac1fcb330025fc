# Sample Prometheus rules for Tidegate's /metrics. Name this file in `rule_files`, and adjust the times to your work.
groups:
  - name: tidegate
    rules:
      - alert: TidegateDown
        expr: up{job="tidegate"} == 0 or tidegate_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or cannot open its store: read its log"

      - alert: TidegateDiskLow
        expr: tidegate_disk_low == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses new work until its disk has more room"

      - alert: TidegateUnitsFailed
        expr: tidegate_units{status="failed"} > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} failed units in {{ $labels.tenant }} wait for an operator: run `tidegate status`"

      - alert: TidegateUnitsParked
        expr: tidegate_units{status="parked"} > 0
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tenant }} has had parked units for a day: requeue or discard them"

      - alert: TidegateBacklogOld
        expr: tidegate_oldest_waiting_seconds > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "A unit in {{ $labels.tenant }} has waited {{ $value | humanizeDuration }}: run `tidegate status`"

      - alert: TidegateDestinationDown
        expr: tidegate_destination_up == 0 and tidegate_destination_backlog > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.destination }} of {{ $labels.tenant }} cannot be reached, and units wait for it"

      - alert: TidegateAttemptsBackOut
        expr: rate(tidegate_attempts_backed_out_total[5m]) / rate(tidegate_attempt_duration_seconds_count[5m]) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts in {{ $labels.tenant }} end in an error"

      - alert: TidegateQuotaNearlyFull
        expr: tidegate_quota_used / tidegate_quota_limit > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tenant }} uses {{ $value | humanizePercentage }} of {{ $labels.quota }}"
