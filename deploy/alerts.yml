# Prometheus alerts for Seawall. docs/deploying.md explains them.
#
# Give the nodes of each store a `job` of their own, and scrape at least once a minute.
# Every node reports the same `store_*` figures, so rules take their `max`. A scrape that finds the store slow has
# none, and `last_over_time` keeps such a gap from ending an alert or restarting its wait.
groups:
  - name: seawall-writes
    rules:
      - alert: SeawallUnknownOutcomesRising
        expr: |
          sum by (job, dependency, operation) (increase(unknown_external_outcome_total[10m])) >= 5
          and
          sum by (job, dependency, operation) (increase(unknown_external_outcome_total[10m]))
            / sum by (job, dependency, operation) (increase(external_call_total[10m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: writes to {{ $labels.dependency }} are losing their answers"
          description: >-
            About {{ printf "%.0f" $value }} writes of {{ $labels.operation }} became unknown in 10 minutes, which is
            over 1% of its calls. They may have been applied, so do not send them again under new keys.
          runbook_url: docs/runbooks/unknown-outcome.md

      # The wait lets a caller's repeat close the case first.
      - alert: SeawallUnknownOutcomeNeedsPerson
        expr: max by (job, category) (last_over_time(store_open_cases{severity="high"}[3m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: a write of unknown outcome needs a person"
          description: >-
            Open {{ $labels.category }} cases: {{ $value }}. Seawall cannot tell whether these writes were applied.
          runbook_url: docs/runbooks/unknown-outcome.md

      - alert: SeawallWriteContradicted
        expr: max by (job, category) (last_over_time(store_open_cases{severity="critical"}[3m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: a write may have been made twice"
          description: >-
            Open {{ $labels.category }} cases: {{ $value }}. A send succeeded after it had been called not applied.
          runbook_url: docs/runbooks/unknown-outcome.md

  - name: seawall-dependencies
    rules:
      # In an outage a circuit alternates between open and half-open, so both count. One without traffic stays
      # half-open, so it must also have been open lately, in a range that is shorter than `for`.
      - alert: SeawallCircuitOpen
        expr: |
          count by (job, dependency) (
            circuit_breaker_state > 0
            and increase(circuit_breaker_open_seconds_total[4m]) > 0
            unless circuit_breaker_forced == 1
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: the circuit of {{ $labels.dependency }} is open"
          description: >-
            It has been refusing calls for 5 minutes or more. Nodes on which it is not closed: {{ $value }}.
          runbook_url: docs/runbooks/open-circuit.md

      # Closings are counted, since a plain outage opens the circuit again after every round of trials.
      - alert: SeawallCircuitFlapping
        expr: max by (job, dependency) (round(increase(circuit_breaker_transition_total{state="closed"}[30m]))) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: the circuit of {{ $labels.dependency }} is flapping"
          description: >-
            On one node it opened and closed {{ $value }} times in 30 minutes. The dependency passes its trial calls
            and then fails again.
          runbook_url: docs/runbooks/open-circuit.md

      - alert: SeawallCircuitLeftForced
        expr: max by (job, dependency) (circuit_breaker_forced) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: the circuit of {{ $labels.dependency }} is still forced"
          description: >-
            An operator's order has overruled the breaker for an hour or more. Reset the circuit if the reason has
            passed.
          runbook_url: docs/runbooks/open-circuit.md

      # Keep the share below `retry.budget.percent` (10 by default), which holds a busy dependency's retries down.
      - alert: SeawallRetriesRising
        expr: |
          sum by (job, dependency) (increase(retry_attempt_total[10m]))
            / sum by (job, dependency) (increase(external_call_total[10m])) > 0.05
          and
          sum by (job, dependency) (increase(retry_attempt_total[10m])) >= 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: calls to {{ $labels.dependency }} need many retries"
          description: >-
            Retries are {{ $value | humanizePercentage }} of its calls. They may be hiding the trouble from callers.
          runbook_url: docs/runbooks/open-circuit.md

      - alert: SeawallFallbackInUse
        expr: |
          sum by (job, dependency, operation) (increase(fallback_total{outcome="used"}[10m]))
            / sum by (job, dependency, operation) (increase(external_call_total[10m])) > 0.05
          and
          sum by (job, dependency, operation) (increase(fallback_total{outcome="used"}[10m])) >= 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: reads of {{ $labels.dependency }} are degraded"
          description: >-
            A fallback answers {{ $value | humanizePercentage }} of the calls to {{ $labels.operation }}. Callers get
            old answers or cache misses.
          runbook_url: docs/runbooks/open-circuit.md

  - name: seawall-parked
    rules:
      - alert: SeawallDeadLetters
        expr: |
          max by (job, category) (last_over_time(
            store_open_cases{category=~"DEAD_LETTER|EVENT_UNDELIVERABLE|JOB_DEAD|DELIVERY_REJECTED|DELIVERY_EXPIRED"}[3m]
          )) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: work has been given up ({{ $labels.category }})"
          description: "Open {{ $labels.category }} cases: {{ $value }}. None of this work is tried again by itself."
          runbook_url: docs/runbooks/dead-letters.md

      - alert: SeawallWorkflowIncident
        expr: max by (job) (last_over_time(store_open_cases{category="WORKFLOW_INCIDENT"}[3m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: a workflow has stopped at an incident"
          description: "Jobs with an incident in Camunda: {{ $value }}. Their processes wait until it is resolved."
          runbook_url: docs/runbooks/workflow-incident.md

  # The service level is that no event, due job or message waits over 600 s. The lag alerts begin at half of that,
  # which leaves time to act. For another level, change the 600 in the rule.
  - name: seawall-backlog
    rules:
      - alert: SeawallOutboxLag
        expr: max by (job) (last_over_time(store_outbox_oldest_seconds[3m])) > 600 / 2
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: events have used over half of their service level"
          description: >-
            The oldest event in the outbox has waited {{ $value | humanizeDuration }}. No relay is running, its
            receiver is failing or slow, or the event is parked.
          runbook_url: docs/runbooks/backlog.md

      - alert: SeawallJobLag
        expr: max by (job) (last_over_time(store_job_overdue_seconds[3m])) > 600 / 2
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: jobs have used over half of their service level"
          description: >-
            A job has been due for {{ $value | humanizeDuration }}. No process runs its kind, or those that do are
            behind.
          runbook_url: docs/runbooks/backlog.md

      - alert: SeawallQueuedWriteLag
        expr: max by (job) (last_over_time(store_queued_oldest_seconds[3m])) > 600 / 2
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: queued writes have used over half of their service level"
          description: A write that was accepted has waited {{ $value | humanizeDuration }}. Its dependency is failing or slow.
          runbook_url: docs/runbooks/backlog.md

      - alert: SeawallConsumerLag
        expr: max by (job) (last_over_time(consumer_lag_max_seconds[3m])) > 600 / 2
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: messages have used over half of their service level"
          description: The oldest message that a consumer has yet to finish has waited {{ $value | humanizeDuration }}.
          runbook_url: docs/runbooks/backlog.md

      - alert: SeawallGone
        expr: count by (job) (last_over_time(store_up[1h])) unless count by (job) (store_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: no node can be scraped"
          description: Nothing may be settled or delivered, and the other alerts have no figures to go by.
          runbook_url: docs/runbooks/backlog.md

      - alert: SeawallStoreDown
        expr: max by (job) (store_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: the store is down"
          description: >-
            No node gets an answer from the store in time. While it is down, writes are refused and reads go on.
            The alerts on cases, events and jobs have no figures to go by.
          runbook_url: docs/runbooks/backlog.md

      # A node that is cut off stays ready, and a store that is full or read-only still answers a scrape.
      - alert: SeawallStoreFailing
        expr: |
          (
            max by (job, instance) (store_up) == 0
            or sum by (job, instance) (increase(external_call_total{outcome="store_unavailable"}[3m])) > 0
          )
          and on (job) max by (job) (store_up) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: {{ $labels.instance }} cannot use the store"
          description: The store is up, but this node cannot reach it or keeps failing to record writes in it.
          runbook_url: docs/runbooks/backlog.md
