# Seawall's policy. Test it with `seawall check`, run it with `seawall serve`.
# A dependency with nothing but a url is already safe: it has a timeout, retries,
# a circuit breaker and a bulkhead, and its writes are never sent twice.
resilience:
  dependencies:
    # http://127.0.0.1:7400/payment/charges goes to <url>/charges
    payment:
      url: http://127.0.0.1:9000
      # headers: {Authorization: "Bearer ${PAY_TOKEN}"}
      timeout: 3s # one try
      deadline: 8s # the whole call, retries included
      operations:
        charge:
          # A write. Callers send an Idempotency-Key header with it.
          match: POST /charges
          # If its answer is lost, Seawall asks the provider what happened.
          # Without this, an operator has to.
          # reconcile:
          #   lookup: GET /charges/by-key/{key}
          #   applied: {status: 200}
          #   notApplied: {status: 404}
        methods:
          # A read. In an outage the last answer stands in, marked as stale.
          match: GET /customers/{id}/methods
          fallback: {lastKnown: 10m}
