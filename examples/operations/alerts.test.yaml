# Each rule gets a policy that must alert, and others that come close and must not.
rule_files: [alerts.yaml]
evaluation_interval: 15s
tests:
  - interval: 15s
    input_series:
      - {
          series: 'resilience_finding_severity{instance="a",policy="down",reason="circuitOpen"}',
          values: 3 0 3 3 0 0 3 0 3 0
        }
      - { series: 'resilience_finding_severity{instance="a",policy="blip",reason="callsFailing"}', values: 3 3 3 0x6 }
      - { series: 'resilience_finding_severity{instance="a",policy="ordered",reason="circuitOpen"}', values: 1x9 }
      - { series: 'resilience_finding_severity{instance="a",policy="spared",reason="attemptsFailing"}', values: 2x9 }
    alert_rule_test:
      - { alertname: CallersHurt, eval_time: 1m45s }
      - alertname: CallersHurt
        eval_time: 2m15s
        exp_alerts:
          - exp_labels: { instance: a, policy: down, reason: circuitOpen, severity: critical }
            exp_annotations:
              summary: "down on a has been hurting callers for a minute: circuitOpen"
              runbook_url: docs/operating.md#circuitopen

  - interval: 15s
    input_series:
      - { series: 'resilience_finding_severity{instance="a",policy="flaky",reason="attemptsFailing"}', values: 2x30 }
      - {
          series: 'resilience_finding_severity{instance="a",policy="brief",reason="attemptsFailing"}',
          values: 2x16 0x13
        }
      - { series: 'resilience_finding_severity{instance="a",policy="observing",reason="wouldAct"}', values: 1x30 }
      # A small pool that is in use at one scrape in three.
      - series: 'resilience_finding_severity{instance="a",policy="pool",reason="bulkheadFull"}'
        values: 2 0 0 2 0 0 2 0 0 2 0 0 2 0 0 2 0 0 2 0 0 2 0 0 2 0 0
    alert_rule_test:
      - { alertname: LastingTrouble, eval_time: 5m45s }
      - alertname: LastingTrouble
        eval_time: 6m15s
        exp_alerts:
          - exp_labels: { instance: a, policy: flaky, reason: attemptsFailing, severity: warning }
            exp_annotations:
              summary: "flaky on a has been in trouble for 5 minutes: attemptsFailing"
              runbook_url: docs/operating.md#attemptsfailing

  - interval: 15s
    input_series:
      - { series: 'resilience_circuit_forced{instance="a",policy="forgotten"}', values: 1x60 }
      - { series: 'resilience_circuit_forced{instance="a",policy="expired"}', values: 1x38 0x21 }
    alert_rule_test:
      - { alertname: CircuitForced, eval_time: 9m45s }
      - alertname: CircuitForced
        eval_time: 10m
        exp_alerts:
          - exp_labels: { instance: a, policy: forgotten, severity: warning }
            exp_annotations:
              summary: "The circuit of forgotten on a has been forced for 10 minutes"
              runbook_url: docs/operating.md#circuitforced

  - interval: 15s
    input_series:
      - { series: 'resilience_bulkhead_running{instance="a",policy="full"}', values: 9x20 }
      - { series: 'resilience_bulkhead_limit{instance="a",policy="full"}', values: 10x20 }
      - { series: 'resilience_bulkhead_running{instance="a",policy="a-fifth-free"}', values: 8x20 }
      - { series: 'resilience_bulkhead_limit{instance="a",policy="a-fifth-free"}', values: 10x20 }
      - { series: 'resilience_bulkhead_running{instance="a",policy="bursty"}', values: 10 10 2 10 10 }
      - { series: 'resilience_bulkhead_limit{instance="a",policy="bursty"}', values: 10x20 }
      - { series: 'resilience_bulkhead_running{instance="a",policy="observing"}', values: 10x20 }
      - { series: 'resilience_bulkhead_limit{instance="a",policy="observing"}', values: 10x20 }
      - { series: 'resilience_observe_only{instance="a",policy="observing"}', values: 1x20 }
    alert_rule_test:
      - { alertname: BulkheadNearlyFull, eval_time: 45s }
      - alertname: BulkheadNearlyFull
        eval_time: 1m
        exp_alerts:
          - exp_labels: { instance: a, policy: full, severity: warning }
            exp_annotations:
              summary: "Under 20% of the bulkhead of full on a has been free for a minute"
              runbook_url: docs/operating.md#bulkheadfull

  - interval: 15s
    input_series:
      - { series: 'resilience_bulkhead_running{instance="a",policy="roomy"}', values: 1x9 }
      - { series: 'resilience_bulkhead_limit{instance="a",policy="roomy"}', values: 1x9 }
      - { series: 'resilience_bulkhead_max_concurrent{instance="a",policy="roomy"}', values: 10x9 }
      - { series: 'resilience_fleet_instances{instance="a",policy="roomy"}', values: 2x9 }
      - { series: 'resilience_bulkhead_running{instance="b",policy="roomy"}', values: 2x9 }
      - { series: 'resilience_bulkhead_limit{instance="b",policy="roomy"}', values: 9x9 }
      - { series: 'resilience_bulkhead_max_concurrent{instance="b",policy="roomy"}', values: 10x9 }
      - { series: 'resilience_fleet_instances{instance="b",policy="roomy"}', values: 2x9 }
      - { series: 'resilience_bulkhead_running{instance="a",policy="full"}', values: 5x9 }
      - { series: 'resilience_bulkhead_limit{instance="a",policy="full"}', values: 5x9 }
      - { series: 'resilience_bulkhead_max_concurrent{instance="a",policy="full"}', values: 10x9 }
      - { series: 'resilience_fleet_instances{instance="a",policy="full"}', values: 2x9 }
      - { series: 'resilience_bulkhead_running{instance="b",policy="full"}', values: 4x9 }
      - { series: 'resilience_bulkhead_limit{instance="b",policy="full"}', values: 5x9 }
      - { series: 'resilience_bulkhead_max_concurrent{instance="b",policy="full"}', values: 10x9 }
      - { series: 'resilience_fleet_instances{instance="b",policy="full"}', values: 2x9 }
    alert_rule_test:
      - { alertname: BulkheadNearlyFull, eval_time: 45s }
      - alertname: BulkheadNearlyFull
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: a, policy: full, severity: warning }
            exp_annotations:
              summary: "Under 20% of the bulkhead of full on a has been free for a minute"
              runbook_url: docs/operating.md#bulkheadfull
          - exp_labels: { instance: b, policy: full, severity: warning }
            exp_annotations:
              summary: "Under 20% of the bulkhead of full on b has been free for a minute"
              runbook_url: docs/operating.md#bulkheadfull

  - interval: 15s
    input_series:
      - { series: 'resilience_fallbacks_total{instance="a",policy="stale-prices"}', values: 0+1x80 }
      - { series: 'resilience_fallbacks_total{instance="a",policy="under-15-minutes"}', values: 0+10x59 590x20 }
    alert_rule_test:
      - { alertname: FallbackServedForLong, eval_time: 15m15s }
      - alertname: FallbackServedForLong
        eval_time: 16m15s
        exp_alerts:
          - exp_labels: { instance: a, policy: stale-prices, severity: warning }
            exp_annotations:
              summary: "The fallback stale-prices on a has been answering for 15 minutes"
              runbook_url: docs/operating.md#fallbackservedforlong

  - interval: 15s
    input_series:
      - { series: 'resilience_settings_stale{file="broken.yaml",instance="a"}', values: 1x240 }
      - { series: 'resilience_settings_stale{file="broken.yaml",instance="b"}', values: 0x240 }
      - { series: 'resilience_settings_stale{file="mended.yaml",instance="a"}', values: 1x4 0x235 }
    alert_rule_test:
      - { alertname: SettingsRejected, eval_time: 1m }
      - alertname: SettingsRejected
        eval_time: 1h
        exp_alerts:
          - exp_labels: { instance: a, file: broken.yaml, severity: warning }
            exp_annotations:
              summary: "a has not applied broken.yaml for 2 minutes, and may fail to restart"
              runbook_url: docs/operating.md#settingsrejected
