# Stripe, API v1. Call it as POST /stripe/v1/payment_intents, with an Idempotency-Key.
#
# Checked against:
#   Advanced error handling   https://docs.stripe.com/error-low-level
#   Errors                    https://docs.stripe.com/api/errors
#   Stripe's Python library (stripe 17.2.0), for the URL, the account headers, its timeout, refunds and previews
resilience:
  dependencies:
    stripe:
      url: ${STRIPE_URL:-https://api.stripe.com}
      headers: {Authorization: "Bearer ${STRIPE_SECRET_KEY}"}
      timeout: 30s
      deadline: 75s # Stripe's library waits 80s, so it hears the outcome
      # The library would otherwise repeat every 5xx, an unknown outcome included.
      errorHeaders: {Stripe-Should-Retry: "{retryable}"}
      # One key under two accounts is two requests. A write that names an account is not resent in the background:
      # it goes to an operator, though its caller may still repeat it.
      scopeHeaders: [Authorization, Cookie, Stripe-Account, Stripe-Context]
      # With no rule, a declined card (a 4xx) is a rejection, and a 500, which may have had effects, is unknown.
      answers:
        - &busy {status: 429, is: throttled} # first, so that the retry hint below does not make it unknown
        # 409: another request may be using this key. 424: something beyond Stripe failed, perhaps after it acted.
        - &unsure {status: [409, 424], is: unknown}
        - &reused {status: 4xx, json: {/error/type: idempotency_error}, is: unknown} # Stripe knows this key
        - &again {status: 4xx, header: {Stripe-Should-Retry: "true"}, is: unknown} # not Stripe's last word
      operations:
        write:
          match: POST /v1/*
          dedupeWindow: &window 23h # Stripe keeps a key for 24 hours
          reconcile: &resend {resend: true, giveUpAfter: 1h}
        refund:
          match: POST /v1/refunds
          dedupeWindow: *window
          reconcile: *resend
          # An operation's rules replace the dependency's, so those are repeated.
          answers: [{status: 200, json: {/status: failed}, is: rejected}, *busy, *unsure, *reused, *again]
        delete:
          match: DELETE /v1/*
          effect: idempotent # Stripe guarantees it
        preview-invoice:
          match: POST /v1/invoices/create_preview
          effect: read # it makes no invoice
