resilience:
  dependencies:
    payment:
      url: PROVIDER_URL
      timeout: 500ms
      settleTime: 2s
      circuitBreaker: {window: 20, openStateDuration: 300ms}
      # This provider is known to answer 503 only before it has done anything.
      answers: [{status: 503, is: not-applied}]
      operations:
        charge:
          match: POST /charges
          reconcile:
            lookup: GET /charges/by-key/{key}
            applied: {status: 200}
            notApplied: {status: 404}
            replay: ""
    # These two are for `--stay`. Payouts have no lookup, so a lost answer needs a person.
    payout:
      url: PROVIDER_URL
      timeout: 500ms
      settleTime: 2s
      operations:
        send: {match: POST /payouts}
    statements:
      url: PROVIDER_URL
      timeout: 200ms
      operations:
        read: {match: "GET /books/{order}", fallback: {lastKnown: 10m}}
