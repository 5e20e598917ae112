# promtool test rules deploy/alerts.test.yml
#
# Each check lists all the alerts that are firing, so one that fires on a near miss fails it. The job `shop` has the
# trouble, and the others are named for how they miss. Samples are a minute apart, the slowest that the rules allow.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: unknown outcomes, added up over the nodes
    interval: 1m
    input_series:
      - {series: 'unknown_external_outcome_total{job="shop",instance="a",dependency="pay",operation="charge"}', values: 0x15 0+0.3x20}
      - {series: 'unknown_external_outcome_total{job="shop",instance="b",dependency="pay",operation="charge"}', values: 0x15 0+0.3x20}
      - {series: 'external_call_total{job="shop",dependency="pay",operation="charge"}', values: 0+50x36}
      - {series: 'external_call_total{job="shop",dependency="pay",operation="methods"}', values: 0+5000x36}
      - {series: 'unknown_external_outcome_total{job="too-few",dependency="pay",operation="charge"}', values: 0+0.4x36}
      - {series: 'external_call_total{job="too-few",dependency="pay",operation="charge"}', values: 0+1x36}
      - {series: 'unknown_external_outcome_total{job="small-share",dependency="pay",operation="charge"}', values: 0+9x36}
      - {series: 'external_call_total{job="small-share",dependency="pay",operation="charge"}', values: 0+1000x36}
    promql_expr_test:
      - {expr: &firing 'count without (alertstate) (ALERTS{alertstate="firing"})', eval_time: 29m, exp_samples: []}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="SeawallUnknownOutcomesRising",severity="critical",job="shop",dependency="pay",operation="charge"}', value: 1}

  - name: cases of unknown outcome, counted once and held over a gap
    interval: 1m
    input_series:
      - {series: 'store_open_cases{job="shop",instance="a",category="UNKNOWN_OUTCOME",severity="high"}', values: 0 2 2 stale 2x6}
      - {series: 'store_open_cases{job="shop",instance="b",category="UNKNOWN_OUTCOME",severity="high"}', values: 0 2 2 stale 2x6}
      - {series: 'store_open_cases{job="closes-itself",category="UNKNOWN_OUTCOME",severity="high"}', values: 0 1x4 0x5}
      - {series: 'store_open_cases{job="paused",category="WORK_PAUSED",severity="medium"}', values: 3x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="SeawallUnknownOutcomeNeedsPerson",severity="warning",job="shop",category="UNKNOWN_OUTCOME"}', value: 1}
    alert_rule_test:
      - alertname: SeawallUnknownOutcomeNeedsPerson
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, category: UNKNOWN_OUTCOME}
            exp_annotations:
              summary: "shop: a write of unknown outcome needs a person"
              description: "Open UNKNOWN_OUTCOME cases: 2. Seawall cannot tell whether these writes were applied."
              runbook_url: docs/runbooks/unknown-outcome.md

  - name: a contradicted write, from its opening until it is resolved
    interval: 1m
    input_series:
      - {series: 'store_open_cases{job="shop",category="CONTRADICTED",severity="critical"}', values: 0 1 1 0}
      - {series: 'store_open_cases{job="only-high",category="LOOKUP_UNRELIABLE",severity="high"}', values: 0 1 1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m, exp_samples: []}
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="SeawallWriteContradicted",severity="critical",job="shop",category="CONTRADICTED"}', value: 1}
      - {expr: *firing, eval_time: 3m, exp_samples: []}

  - name: an open circuit, which scrapes also find half-open
    interval: 1m
    input_series:
      - {series: 'circuit_breaker_state{job="shop",instance="a",dependency="pay"}', values: 0 1 2 1 1 2 2 1}
      - {series: 'circuit_breaker_open_seconds_total{job="shop",instance="a",dependency="pay"}', values: 0+45x7}
      - {series: 'circuit_breaker_forced{job="shop",instance="a",dependency="pay"}', values: 0x7}
      - {series: 'circuit_breaker_state{job="shop",instance="b",dependency="pay"}', values: 0x7}
      - {series: 'circuit_breaker_state{job="recovers",dependency="pay"}', values: 0 1x4 0 0}
      - {series: 'circuit_breaker_open_seconds_total{job="recovers",dependency="pay"}', values: 0+45x5 240 240}
      - {series: 'circuit_breaker_state{job="idle",dependency="pay"}', values: 0 1 2x5}
      - {series: 'circuit_breaker_open_seconds_total{job="idle",dependency="pay"}', values: 0 10 30x5}
      - {series: 'circuit_breaker_state{job="forced",dependency="pay"}', values: 0 1x6}
      - {series: 'circuit_breaker_open_seconds_total{job="forced",dependency="pay"}', values: 0+45x7}
      - {series: 'circuit_breaker_forced{job="forced",dependency="pay"}', values: 0 1x6}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="SeawallCircuitOpen",severity="critical",job="shop",dependency="pay"}', value: 1}

  - name: a flapping circuit
    interval: 1m
    input_series:
      - {series: 'circuit_breaker_transition_total{job="shop",dependency="pay",state="closed"}', values: 0x9 1x9 2x9 3}
      - {series: 'circuit_breaker_transition_total{job="twice-each",instance="a",dependency="pay",state="closed"}', values: 0x9 1x9 2x10}
      - {series: 'circuit_breaker_transition_total{job="twice-each",instance="b",dependency="pay",state="closed"}', values: 0x9 1x9 2x10}
      - {series: 'circuit_breaker_transition_total{job="plain-outage",dependency="pay",state="open"}', values: 0+2x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="SeawallCircuitFlapping",severity="warning",job="shop",dependency="pay"}', value: 1}

  - name: a circuit that is left forced
    interval: 1m
    input_series:
      - {series: 'circuit_breaker_forced{job="shop",dependency="pay"}', values: 1x60}
      - {series: 'circuit_breaker_forced{job="expires",dependency="pay"}', values: 1x59 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 59m, exp_samples: []}
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="SeawallCircuitLeftForced",severity="warning",job="shop",dependency="pay"}', value: 1}

  - name: rising retries, below the retry budget
    interval: 1m
    input_series:
      - {series: 'retry_attempt_total{job="shop",dependency="pay",attempt="2"}', values: 0x9 0+4x20}
      - {series: 'retry_attempt_total{job="shop",dependency="pay",attempt="3"}', values: 0x9 0+2x20}
      - {series: 'external_call_total{job="shop",dependency="pay"}', values: 0+100x30}
      - {series: 'retry_attempt_total{job="too-few",dependency="pay",attempt="2"}', values: 0+1.9x30}
      - {series: 'external_call_total{job="too-few",dependency="pay"}', values: 0+2x30}
      - {series: 'retry_attempt_total{job="small-share",dependency="pay",attempt="2"}', values: 0+49x30}
      - {series: 'external_call_total{job="small-share",dependency="pay"}', values: 0+1000x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 28m, exp_samples: []}
      - expr: *firing
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="SeawallRetriesRising",severity="warning",job="shop",dependency="pay"}', value: 1}

  - name: fallbacks in use
    interval: 1m
    input_series:
      - {series: 'fallback_total{job="shop",dependency="pay",operation="methods",outcome="used"}', values: 0x9 0+6x20}
      - {series: 'external_call_total{job="shop",dependency="pay",operation="methods"}', values: 0+100x30}
      - {series: 'fallback_total{job="too-few",dependency="pay",operation="methods",outcome="used"}', values: 0+1.9x30}
      - {series: 'external_call_total{job="too-few",dependency="pay",operation="methods"}', values: 0+2x30}
      - {series: 'fallback_total{job="small-share",dependency="pay",operation="methods",outcome="used"}', values: 0+49x30}
      - {series: 'fallback_total{job="small-share",dependency="pay",operation="methods",outcome="empty"}', values: 0+49x30}
      - {series: 'external_call_total{job="small-share",dependency="pay",operation="methods"}', values: 0+1000x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 28m, exp_samples: []}
      - expr: *firing
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="SeawallFallbackInUse",severity="warning",job="shop",dependency="pay",operation="methods"}', value: 1}

  - name: work that has been given up, and workflow incidents
    interval: 1m
    input_series:
      - {series: 'store_open_cases{job="shop",category="DEAD_LETTER",severity="medium"}', values: 0 1}
      - {series: 'store_open_cases{job="shop",category="EVENT_UNDELIVERABLE",severity="medium"}', values: 0 1}
      - {series: 'store_open_cases{job="shop",category="JOB_DEAD",severity="medium"}', values: 0 1}
      - {series: 'store_open_cases{job="shop",category="DELIVERY_REJECTED",severity="medium"}', values: 0 1}
      - {series: 'store_open_cases{job="shop",category="DELIVERY_EXPIRED",severity="medium"}', values: 0 1}
      - {series: 'store_open_cases{job="shop",category="WORKFLOW_INCIDENT",severity="medium"}', values: 0 1}
      - {series: 'store_open_cases{job="paused",category="WORK_PAUSED",severity="medium"}', values: 1 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m, exp_samples: []}
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="SeawallDeadLetters",severity="warning",job="shop",category="DEAD_LETTER"}', value: 1}
          - {labels: '{alertname="SeawallDeadLetters",severity="warning",job="shop",category="EVENT_UNDELIVERABLE"}', value: 1}
          - {labels: '{alertname="SeawallDeadLetters",severity="warning",job="shop",category="JOB_DEAD"}', value: 1}
          - {labels: '{alertname="SeawallDeadLetters",severity="warning",job="shop",category="DELIVERY_REJECTED"}', value: 1}
          - {labels: '{alertname="SeawallDeadLetters",severity="warning",job="shop",category="DELIVERY_EXPIRED"}', value: 1}
          - {labels: '{alertname="SeawallWorkflowIncident",severity="warning",job="shop"}', value: 1}

  - name: stalled work is reported at 420 s, before the level of 600 s is missed
    interval: 1m
    input_series:
      - {series: 'store_outbox_oldest_seconds{job="shop"}', values: 0+60x10}
      - {series: 'store_job_overdue_seconds{job="shop"}', values: 0+60x10}
      - {series: 'store_queued_oldest_seconds{job="shop"}', values: 0+60x10}
      - {series: 'consumer_lag_max_seconds{job="shop",instance="a"}', values: 0+60x10}
      - {series: 'consumer_lag_max_seconds{job="shop",instance="b"}', values: 0x10}
      - {series: 'store_outbox_oldest_seconds{job="steady",instance="a"}', values: 300x10}
      - {series: 'store_outbox_oldest_seconds{job="steady",instance="b"}', values: 300x10}
      - {series: 'store_job_overdue_seconds{job="steady",instance="a"}', values: 300x10}
      - {series: 'store_queued_oldest_seconds{job="steady",instance="a"}', values: 300x10}
      - {series: 'store_job_overdue_seconds{job="steady",instance="b"}', values: 300x10}
      - {series: 'store_queued_oldest_seconds{job="steady",instance="b"}', values: 300x10}
      - {series: 'consumer_lag_max_seconds{job="steady",instance="a"}', values: 300x10}
      - {series: 'consumer_lag_max_seconds{job="steady",instance="b"}', values: 300x10}
      - {series: 'store_outbox_oldest_seconds{job="catches-up"}', values: 0+60x6 0x3}
      - {series: 'store_job_overdue_seconds{job="catches-up"}', values: 0+60x6 0x3}
      - {series: 'store_queued_oldest_seconds{job="catches-up"}', values: 0+60x6 0x3}
      - {series: 'consumer_lag_max_seconds{job="catches-up"}', values: 0+60x6 0x3}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: []}
      - expr: *firing
        eval_time: 7m
        exp_samples: &lagging
          - {labels: '{alertname="SeawallOutboxLag",severity="critical",job="shop"}', value: 1}
          - {labels: '{alertname="SeawallJobLag",severity="critical",job="shop"}', value: 1}
          - {labels: '{alertname="SeawallQueuedWriteLag",severity="critical",job="shop"}', value: 1}
          - {labels: '{alertname="SeawallConsumerLag",severity="critical",job="shop"}', value: 1}
    alert_rule_test:
      - alertname: SeawallJobLag
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: shop}
            exp_annotations:
              summary: "shop: jobs have used over half of their service level"
              description: A job has been due for 7m 0s. No process runs its kind, or those that do are behind.
              runbook_url: docs/runbooks/backlog.md

  - name: lag is still reported at 420 s when every other scrape has no figure
    interval: 1m
    input_series:
      - {series: 'store_outbox_oldest_seconds{job="shop"}', values: &gaps 0 stale 120 stale 240 stale 360 stale 480}
      - {series: 'store_job_overdue_seconds{job="shop"}', values: *gaps}
      - {series: 'store_queued_oldest_seconds{job="shop"}', values: *gaps}
      - {series: 'consumer_lag_max_seconds{job="shop"}', values: *gaps}
    promql_expr_test:
      - {expr: *firing, eval_time: 7m, exp_samples: *lagging}

  - name: a store that is down gives one alert, and none for each node
    interval: 1m
    input_series:
      - {series: 'store_up{job="shop",instance="a"}', values: 1 0x9}
      - {series: 'store_up{job="shop",instance="b"}', values: 1 0x9}
      - {series: 'store_up{job="failover",instance="a"}', values: 1 0 0 1x7}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - expr: *firing
        eval_time: 3m
        exp_samples: &down
          - {labels: '{alertname="SeawallStoreDown",severity="critical",job="shop"}', value: 1}
      - {expr: *firing, eval_time: 10m, exp_samples: *down}

  - name: a node that is cut off, and one whose writes the store refuses
    interval: 1m
    input_series:
      - {series: 'store_up{job="shop",instance="a"}', values: 1 0x5}
      - {series: 'store_up{job="shop",instance="b"}', values: 1x6}
      - {series: 'external_call_total{job="shop",instance="b",outcome="store_unavailable"}', values: 0+2x6}
      - {series: 'store_up{job="one-burst",instance="a"}', values: 1x6}
      - {series: 'external_call_total{job="one-burst",instance="a",outcome="store_unavailable"}', values: 0 50x5}
      - {series: 'external_call_total{job="one-burst",instance="a",outcome="success"}', values: 0+50x6}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="SeawallStoreFailing",severity="critical",job="shop",instance="a"}', value: 1}
          - {labels: '{alertname="SeawallStoreFailing",severity="critical",job="shop",instance="b"}', value: 1}

  - name: every node is gone
    interval: 1m
    input_series:
      - {series: 'store_up{job="shop",instance="a"}', values: 1 1 stale}
      - {series: 'store_up{job="one-is-left",instance="a"}', values: 1 1 stale}
      - {series: 'store_up{job="one-is-left",instance="b"}', values: 1x6}
      - {series: 'store_up{job="restarts",instance="a"}', values: 1 1 stale 1x3}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="SeawallGone",severity="critical",job="shop"}', value: 1}
