# Recording and alerting rules for seawall's metrics. The dashboard needs the recording rules.
# They work with any scrape interval up to a minute.
groups:
  - name: seawall
    rules:
      # A counter appears with its first event, so Prometheus never sees it at zero, and `rate` and
      # `increase` miss that event. A series with fewer samples than its target had scrapes was born
      # within the window, so each rule takes all its value, and `rate` for any other.
      - record: seawall:scrapes:count2m
        expr: max by (job, instance) (sum_over_time(up[2m]))

      - record: seawall:calls:rate2m
        expr: |
          sum by (job, upstream, route, outcome) (
            seawall_calls_total / 120
              and count_over_time(seawall_calls_total[2m])
                < on (job, instance) group_left seawall:scrapes:count2m
            or rate(seawall_calls_total[2m])
          )

      - record: seawall:failed_attempts:rate2m
        expr: |
          sum by (job, upstream, route, cause) (
            seawall_failed_attempts_total / 120
              and count_over_time(seawall_failed_attempts_total[2m])
                < on (job, instance) group_left seawall:scrapes:count2m
            or rate(seawall_failed_attempts_total[2m])
          )

      - record: seawall:retries:rate2m
        expr: |
          sum by (job, upstream, route, cause) (
            seawall_retries_total / 120
              and count_over_time(seawall_retries_total[2m])
                < on (job, instance) group_left seawall:scrapes:count2m
            or rate(seawall_retries_total[2m])
          )

      - record: seawall:give_ups:rate2m
        expr: |
          sum by (job, upstream, route, reason) (
            seawall_give_ups_total / 120
              and count_over_time(seawall_give_ups_total[2m])
                < on (job, instance) group_left seawall:scrapes:count2m
            or rate(seawall_give_ups_total[2m])
          )

      - record: seawall:budget_spent:rate2m
        expr: |
          sum by (job, upstream, route) (
            seawall_budget_spent_total / 120
              and count_over_time(seawall_budget_spent_total[2m])
                < on (job, instance) group_left seawall:scrapes:count2m
            or rate(seawall_budget_spent_total[2m])
          )

      - record: seawall:budget_denied:rate2m
        expr: |
          sum by (job, upstream, route) (
            seawall_budget_denied_total / 120
              and count_over_time(seawall_budget_denied_total[2m])
                < on (job, instance) group_left seawall:scrapes:count2m
            or rate(seawall_budget_denied_total[2m])
          )

      - record: seawall:breaker_changes:rate2m
        expr: |
          sum by (job, upstream, route, state) (
            seawall_breaker_changes_total / 120
              and count_over_time(seawall_breaker_changes_total[2m])
                < on (job, instance) group_left seawall:scrapes:count2m
            or rate(seawall_breaker_changes_total[2m])
          )

      - record: seawall:auto_pauses:rate2m
        expr: |
          sum by (job, upstream, route) (
            seawall_auto_pauses_total / 120
              and count_over_time(seawall_auto_pauses_total[2m])
                < on (job, instance) group_left seawall:scrapes:count2m
            or rate(seawall_auto_pauses_total[2m])
          )

      - record: seawall:wait_seconds_bucket:rate2m
        expr: |
          sum by (job, upstream, route, le) (
            seawall_wait_seconds_bucket / 120
              and count_over_time(seawall_wait_seconds_bucket[2m])
                < on (job, instance) group_left seawall:scrapes:count2m
            or rate(seawall_wait_seconds_bucket[2m])
          )

      # Attempts have no counter, so that a healthy call touches only one. A call that succeeded
      # made one good attempt, and all others failed.
      - record: seawall:attempts:rate2m
        expr: |
          sum by (job, upstream, route) (
            seawall:calls:rate2m{outcome=~"success|recovered"} or seawall:failed_attempts:rate2m
          )

      - record: seawall:retries_per_call:ratio2m
        expr: |
          sum by (job, upstream) (seawall:retries:rate2m)
            / (sum by (job, upstream) (seawall:calls:rate2m) > 0)

      - alert: SeawallBudgetEmpty
        expr: sum by (job, upstream) (seawall:budget_denied:rate2m) > 0
        # Longer than the window, so that one burst is not enough.
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "The retry budget for {{ $labels.upstream }} is empty."
          description: Callers get its failures with no retry. seawall_failed_attempts_total has the cause.

      - alert: SeawallBreakerOpen
        expr: count by (job, upstream, route) (seawall_breaker_state == 1)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The breaker for {{ $labels.upstream }} is open in {{ $value }} instance(s)."
          description: Calls fail at once. It closes by itself when a probe succeeds.

      - alert: SeawallUpstreamPaused
        expr: count by (job, upstream) (seawall_breaker_state{route="default"} == 2)
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.upstream }} is paused in {{ $value }} instance(s)."
          description: Calls fail at once, until someone runs `seawall resume`.

      - alert: SeawallRetryRatioHigh
        # The floor of 10 retries in the window keeps a quiet upstream from alerting on chance.
        expr: |
          seawall:retries_per_call:ratio2m > 0.1
            and sum by (job, upstream) (seawall:retries:rate2m) * 120 > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Retries add {{ $value | humanizePercentage }} to the calls to {{ $labels.upstream }}."
          description: They may be hiding a fault from callers. seawall_retries_total has the cause.

      - alert: SeawallFleetCutOff
        expr: count by (job, fleet) (seawall_fleet_connected == 0)
        # Longer than a restart of Redis.
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} instance(s) of {{ $labels.job }} cannot reach their fleet's Redis."
          description: Calls go on with a local share of the budget, but no pause or resume arrives.
