# Adyen Checkout API. Call it as POST /adyen/payments, with an Idempotency-Key of at most 64 characters.
#
# Checked against:
#   API idempotency   https://docs.adyen.com/development-resources/api-idempotency
#   Adyen's Python library (adyen 16.0.0), for the URLs, the paths and its timeout
#   Adyen's Node library (@adyen/api-library 32.3.0), for the final result codes
resilience:
  dependencies:
    adyen:
      # The default is the test platform. Live is https://PREFIX-checkout-live.adyenpayments.com/checkout/v72.
      # Regions do not share keys, so give every node the same URL.
      url: ${ADYEN_URL:-https://checkout-test.adyen.com/v72}
      headers: {X-API-Key: "${ADYEN_API_KEY}"}
      timeout: 25s
      deadline: 28s # Adyen's library waits 30s, so it hears the outcome
      answers:
        # A payment that fails comes with a 200. Any other result code is applied, which is not yet paid.
        - {status: 2xx, json: {/resultCode: [Refused, Cancelled, Error]}, is: rejected}
        - {status: 2xx, json: {/status: refused}, is: rejected} # a donation
        # "Already processed or in progress" comes as a 409 or a 422.
        - {status: 409, is: unknown}
        - {status: 422, json: {/errorCode: "704"}, is: unknown}
        # Adyen could not reach its store of keys, and did nothing.
        - {status: 503, header: {Transient-Error: "true"}, json: {/errorCode: "703"}, is: not-applied}
        - {status: 429, is: throttled} # before the next rule, which would make it unknown
        # This request did nothing, but it may have lost a race to another with the same key.
        - {status: 4xx, header: {Transient-Error: "true"}, is: unknown}
      operations:
        write:
          match: POST /* # keys count on POST only
          dedupeWindow: 6d # Adyen keeps a key for at least 7 days
          # This also resends after a 5xx without Transient-Error, which Adyen asks clients not to retry. The key is
          # the same. To leave every unknown write to its caller or an operator, use `reconcile: manual`.
          reconcile: {resend: true, giveUpAfter: 15m}
        payment-methods: {match: POST /paymentMethods, effect: read}
        gift-card-balance: {match: POST /paymentMethods/balance, effect: read}
        card-details: {match: POST /cardDetails, effect: read}
