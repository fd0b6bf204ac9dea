# Prometheus alert rules, for a scrape at least every 30 s. After a change, run `promtool test rules alerts.test.yaml`.
# Begin each runbook_url with the address at which you keep the package's docs.
# Send `severity: critical` to the pager. Alerts are for each instance, so group them by job and policy in Alertmanager.
# A range of [1m] stays up for a minute after its cause has ended, so such a rule's `for` is a minute more than it claims.
groups:
  - name: effect-resilience
    rules:
      # The findings are those of /healthz and the live page. The range bridges an open circuit's trials.
      - alert: CallersHurt
        expr: max_over_time(resilience_finding_severity[1m]) == 3
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.policy }} on {{ $labels.instance }} has been hurting callers for a minute: {{ $labels.reason }}"
          runbook_url: "docs/operating.md#{{ $labels.reason | toLower }}"

      # A small bulkhead is often full for a moment. BulkheadNearlyFull is for one that stays so.
      - alert: LastingTrouble
        expr: max_over_time(resilience_finding_severity{reason!="bulkheadFull"}[1m]) == 2
        for: 6m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.policy }} on {{ $labels.instance }} has been in trouble for 5 minutes: {{ $labels.reason }}"
          runbook_url: "docs/operating.md#{{ $labels.reason | toLower }}"

      - alert: CircuitForced
        expr: max by (job, instance, policy) (resilience_circuit_forced) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The circuit of {{ $labels.policy }} on {{ $labels.instance }} has been forced for 10 minutes"
          runbook_url: docs/operating.md#circuitforced

      # An instance's share of a shared bulkhead follows its load, so that is judged as a whole.
      - alert: BulkheadNearlyFull
        expr: |
          (
            (
              resilience_bulkhead_running / resilience_bulkhead_limit > 0.8
                unless resilience_fleet_instances > 0
            )
            or
            (resilience_fleet_instances > 0) and on (job, policy, sections)
              sum by (job, policy, sections) (resilience_bulkhead_running and resilience_fleet_instances > 0)
                / max by (job, policy, sections) (resilience_bulkhead_max_concurrent) > 0.8
          )
          unless ignoring (key) resilience_observe_only == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Under 20% of the bulkhead of {{ $labels.policy }} on {{ $labels.instance }} has been free for a minute"
          runbook_url: docs/operating.md#bulkheadfull

      - alert: FallbackServedForLong
        expr: sum by (job, instance, policy) (rate(resilience_fallbacks_total[1m])) > 0
        for: 16m
        labels: { severity: warning }
        annotations:
          summary: "The fallback {{ $labels.policy }} on {{ $labels.instance }} has been answering for 15 minutes"
          runbook_url: docs/operating.md#fallbackservedforlong

      # The process runs on with its old settings, but would fail to start with this file.
      - alert: SettingsRejected
        expr: max by (job, instance, file) (resilience_settings_stale) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has not applied {{ $labels.file }} for 2 minutes, and may fail to restart"
          runbook_url: docs/operating.md#settingsrejected
