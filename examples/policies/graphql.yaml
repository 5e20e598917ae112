# Shopify's GraphQL Admin API. Call it as POST /shopify/graphql.json, with one operation and one mutation a request.
# Seawall does not parse GraphQL: it tells operations apart by `operationName` and by text in the document.
#
# Checked against:
#   GraphQL Admin API reference   https://shopify.dev/docs/api/admin-graphql
#   Implementing idempotency      https://shopify.dev/docs/apps/build/apis/graphql-admin/implementing-idempotency
#   Shopify's schema for 2026-10 (in @shopify/dev-mcp 1.16.0), for the mutation's fields and error codes
resilience:
  dependencies:
    shopify:
      # https://STORE.myshopify.com/admin/api/2026-10. It has no default, which would be somebody else's store.
      url: ${SHOPIFY_URL}
      # For a token that expires, keep it in a file, name that here in place of the variable, and reload.
      headers: {X-Shopify-Access-Token: "${SHOPIFY_ACCESS_TOKEN}"}
      retry: {initialDelay: 1s}
      operations:
        # Copy this for each of your queries.
        product:
          match: POST /graphql.json
          when: {json: {/operationName: Product}, contains: "query Product("}
          effect: read
          # Most failures come with a 200.
          answers:
            - &throttled {json: {/errors/0/extensions/code: THROTTLED, /data: {exists: false}}, is: throttled}
            - {json: {/errors/0/extensions/code: INTERNAL_SERVER_ERROR}, is: not-applied} # so that it is retried

        # mutation AdjustInventory($input: InventoryAdjustQuantitiesInput!, $idempotencyKey: String!) {
        #   result: inventoryAdjustQuantities(input: $input) @idempotent(key: $idempotencyKey) {
        #     inventoryAdjustmentGroup { id }
        #     userErrors { code field message }
        #   }
        # }
        adjust-inventory:
          match: POST /graphql.json
          # Shopify deduplicates only if the document hands the key to the directive.
          when: {json: {/operationName: AdjustInventory}, contains: "@idempotent(key: $idempotencyKey)"}
          key: {json: /variables/idempotencyKey}
          dedupeWindow: 23h # Shopify keeps a key for 24 hours
          reconcile: {resend: true, giveUpAfter: 1h}
          answers:
            - *throttled
            - &clean {status: 200, json: {/errors: {exists: false}, /data/result/userErrors: []}, is: applied}
            # Only codes that blame the input. IDEMPOTENCY_CONCURRENT_REQUEST is a user error too, and no rejection.
            - status: 200
              json:
                /data/result/inventoryAdjustmentGroup: {exists: false}
                /data/result/userErrors/0/code:
                  - CHANGE_FROM_QUANTITY_STALE
                  - INVALID_INVENTORY_ITEM
                  - INVALID_LOCATION
                  - INVALID_QUANTITY_NAME
                  - INVALID_QUANTITY_TOO_HIGH
                  - INVALID_QUANTITY_TOO_LOW
                  - INVALID_REASON
              is: rejected
            - &otherwise {status: 2xx, is: unknown}

        # Any other document is a write, and needs an Idempotency-Key header. Alias its mutation as `result` and select
        # `userErrors`. Every answer but a clean one goes to an operator, until you give the mutation rules of its own.
        other:
          match: POST /graphql.json
          answers: [*throttled, *clean, *otherwise]
