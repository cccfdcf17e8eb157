# promtool test rules monitoring/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 30s

tests:
  - name: a counter's first events count, and a counter that is only new to Prometheus does not
    interval: 30s
    input_series:
      - series: up{job="j", instance="a"}
        values: 1x12
      - series: seawall_retries_total{job="j", instance="a", upstream="born", route="r", cause="reset"}
        values: _ _ _ _ 30x8
      - series: seawall_retries_total{job="j", instance="a", upstream="old", route="r", cause="reset"}
        values: 9000x12
    promql_expr_test:
      - expr: seawall:retries:rate2m > 0
        eval_time: 1m
        exp_samples: []
      - expr: sum by (upstream) (seawall:retries:rate2m) * 120
        eval_time: 2m30s
        exp_samples:
          - { labels: '{upstream="born"}', value: 30 }
          - { labels: '{upstream="old"}', value: 0 }
      - expr: seawall:retries:rate2m > 0
        eval_time: 5m
        exp_samples: []

  - name: a failed scrape is no birth
    interval: 30s
    input_series:
      - series: up{job="j", instance="a"}
        values: 1 1 1 0 1 1
      - series: seawall_retries_total{job="j", instance="a", upstream="u", route="r", cause="reset"}
        values: 9000 9000 9000 stale 9000 9000
    promql_expr_test:
      - expr: sum(seawall:retries:rate2m)
        eval_time: 2m30s
        exp_samples: [{ labels: "{}", value: 0 }]

  - name: attempts are the calls that succeeded and the attempts that failed
    interval: 1m
    input_series:
      - series: seawall_calls_total{job="j", upstream="u", route="r", outcome="success"}
        values: 0+600x5
      - series: seawall_calls_total{job="j", upstream="u", route="r", outcome="recovered"}
        values: 0+120x5
      - series: seawall_calls_total{job="j", upstream="u", route="r", outcome="failure"}
        values: 0+60x5
      - series: seawall_failed_attempts_total{job="j", upstream="u", route="r", cause="reset"}
        values: 0+360x5
      - series: seawall_calls_total{job="j", upstream="healthy", route="r", outcome="success"}
        values: 0+60x5
    promql_expr_test:
      - expr: sum by (upstream) (seawall:attempts:rate2m)
        eval_time: 5m
        exp_samples:
          - { labels: '{upstream="u"}', value: 18 }
          - { labels: '{upstream="healthy"}', value: 1 }

  - name: a budget that stays empty alerts, and one burst does not
    interval: 30s
    input_series:
      - series: up{job="j", instance="a"}
        values: 1x20
      - series: seawall_budget_denied_total{job="j", instance="a", upstream="u", route="r"}
        values: _ _ 5+5x8 45x10
      - series: seawall_budget_denied_total{job="j", instance="a", upstream="burst", route="r"}
        values: _ _ 500x18
    alert_rule_test:
      - alertname: SeawallBudgetEmpty
        eval_time: 4m
        exp_alerts:
          - exp_labels: { job: j, upstream: u, severity: warning }
            exp_annotations:
              summary: The retry budget for u is empty.
              description: Callers get its failures with no retry. seawall_failed_attempts_total has the cause.
      - { alertname: SeawallBudgetEmpty, eval_time: 8m, exp_alerts: [] }

  - name: an outage alerts after a minute, a restart never, and a pause at once
    interval: 30s
    input_series:
      - series: seawall_breaker_state{job="j", instance="a", upstream="down", route="default"}
        values: 0 1 1 1 0
      - series: seawall_breaker_state{job="j", instance="b", upstream="down", route="default"}
        values: 0 1 1 1 0
      - series: seawall_breaker_state{job="j", instance="a", upstream="restarted", route="default"}
        values: 0 0 0 1 0
      - series: seawall_breaker_state{job="j", instance="a", upstream="held", route="default"}
        values: 0 2 2 2 0
      - series: seawall_breaker_state{job="j", instance="a", upstream="held", route="own"}
        values: 0 2 2 2 0
    alert_rule_test:
      - { alertname: SeawallBreakerOpen, eval_time: 1m, exp_alerts: [] }
      - alertname: SeawallBreakerOpen
        eval_time: 1m30s
        exp_alerts:
          - exp_labels: { job: j, upstream: down, route: default, severity: critical }
            exp_annotations:
              summary: The breaker for down is open in 2 instance(s).
              description: Calls fail at once. It closes by itself when a probe succeeds.
      - { alertname: SeawallBreakerOpen, eval_time: 2m, exp_alerts: [] }
      - alertname: SeawallUpstreamPaused
        eval_time: 30s
        exp_alerts:
          - exp_labels: { job: j, upstream: held, severity: warning }
            exp_annotations:
              summary: held is paused in 1 instance(s).
              description: Calls fail at once, until someone runs `seawall resume`.
      - { alertname: SeawallUpstreamPaused, eval_time: 2m, exp_alerts: [] }

  - name: many retries per call alert, but not at a sound or a quiet upstream
    interval: 1m
    input_series:
      - series: seawall_calls_total{job="j", upstream="flaky", route="r", outcome="success"}
        values: 0+600x15
      - series: seawall_retries_total{job="j", upstream="flaky", route="r", cause="reset"}
        values: 0+150x15
      - series: seawall_calls_total{job="j", upstream="sound", route="r", outcome="success"}
        values: 0+600x15
      - series: seawall_retries_total{job="j", upstream="sound", route="r", cause="reset"}
        values: 0+30x15
      - series: seawall_calls_total{job="j", upstream="quiet", route="r", outcome="success"}
        values: 0+2x15
      - series: seawall_retries_total{job="j", upstream="quiet", route="r", cause="reset"}
        values: 0+1x15
    alert_rule_test:
      - { alertname: SeawallRetryRatioHigh, eval_time: 9m, exp_alerts: [] }
      - alertname: SeawallRetryRatioHigh
        eval_time: 13m
        exp_alerts:
          - exp_labels: { job: j, upstream: flaky, severity: warning }
            exp_annotations:
              summary: Retries add 25% to the calls to flaky.
              description: They may be hiding a fault from callers. seawall_retries_total has the cause.

  - name: replicas that stay cut off from Redis alert, and a restart of Redis does not
    interval: 30s
    input_series:
      - series: seawall_fleet_connected{job="j", instance="a", fleet="down"}
        values: 1 0 0 0 1
      - series: seawall_fleet_connected{job="j", instance="b", fleet="down"}
        values: 1 0 0 0 1
      - series: seawall_fleet_connected{job="j", instance="c", fleet="down"}
        values: 1x4
      - series: seawall_fleet_connected{job="j", instance="a", fleet="restarted"}
        values: 1 1 0 0 1
    alert_rule_test:
      - { alertname: SeawallFleetCutOff, eval_time: 1m, exp_alerts: [] }
      - alertname: SeawallFleetCutOff
        eval_time: 1m30s
        exp_alerts:
          - exp_labels: { job: j, fleet: down, severity: warning }
            exp_annotations:
              summary: 2 instance(s) of j cannot reach their fleet's Redis.
              description: Calls go on with a local share of the budget, but no pause or resume arrives.
      - { alertname: SeawallFleetCutOff, eval_time: 2m, exp_alerts: [] }
