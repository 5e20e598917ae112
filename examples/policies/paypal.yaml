# PayPal Orders v2 and Payments v2. Call it as POST /paypal/v2/checkout/orders, with a UUID as PayPal-Request-Id.
# Seawall fetches the access token, so callers do not.
#
# Checked against:
#   Idempotency         https://developer.paypal.com/reference/guidelines/idempotency
#   OpenAPI documents   https://github.com/paypal/paypal-rest-api-specifications (Orders, Payments, Webhooks)
#   PayPal's Python library (paypal-server-sdk 2.4.0), for the token request, the statuses and which calls take a key
resilience:
  dependencies:
    paypal:
      # The default is the sandbox. Live is https://api-m.paypal.com.
      url: ${PAYPAL_URL:-https://api-m.sandbox.paypal.com}
      auth:
        oauth2:
          tokenUrl: ${PAYPAL_URL:-https://api-m.sandbox.paypal.com}/v1/oauth2/token
          clientId: ${PAYPAL_CLIENT_ID}
          clientSecret: ${PAYPAL_CLIENT_SECRET}
      # The minimal answer has only the order's status, which is COMPLETED even when its payment was declined.
      headers: {Prefer: return=representation}
      timeout: 25s
      deadline: 55s
      key: {header: PayPal-Request-Id}
      # One key for two merchants is two requests. A write that names a merchant is not resent in the background.
      scopeHeaders: [Authorization, Cookie, PayPal-Auth-Assertion]
      answers:
        - &in-progress {status: 409, is: unknown} # an earlier call is still running
        # An order whose only payment failed. One with several counts as applied: read the status of each.
        - status: 2xx
          json:
            /purchase_units/0/payments/captures/0/status: [DECLINED, FAILED]
            /purchase_units/0/payments/captures/1: {exists: false}
            /purchase_units/1: {exists: false}
          is: rejected
        - status: 2xx
          json:
            /purchase_units/0/payments/authorizations/0/status: DENIED
            /purchase_units/0/payments/authorizations/1: {exists: false}
            /purchase_units/1: {exists: false}
          is: rejected
      # Not every call honours the key, so only these are ever sent again. Other unknown writes go to an operator.
      operations:
        create-order:
          match: POST /v2/checkout/orders
          dedupeWindow: &window 5h # Orders keeps a key for 6 hours, and Payments for longer
          reconcile: &resend {resend: true, giveUpAfter: 1h}
        authorize-order:
          match: POST /v2/checkout/orders/{id}/authorize
          dedupeWindow: *window
          reconcile: *resend
        capture-order:
          match: POST /v2/checkout/orders/{id}/capture
          dedupeWindow: *window
          reconcile: *resend
        capture-reauthorize-or-void:
          match: POST /v2/payments/authorizations/{id}/{action}
          dedupeWindow: *window
          reconcile: *resend
          answers:
            - *in-progress
            - {status: 2xx, json: {/status: [DECLINED, FAILED, DENIED]}, is: rejected}
        refund:
          match: POST /v2/payments/captures/{id}/refund
          dedupeWindow: *window
          reconcile: *resend
          answers:
            - *in-progress
            - {status: 2xx, json: {/status: [FAILED, CANCELLED]}, is: rejected}
        verify-webhook:
          match: POST /v1/notifications/verify-webhook-signature
          effect: read
