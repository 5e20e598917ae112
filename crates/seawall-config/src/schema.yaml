$schema: http://json-schema.org/draft-07/schema#
title: Seawall policy file
type: object
additionalProperties: false
minProperties: 1
patternProperties:
  ^x-: {description: Not read. A place for anchors}
properties:
  gateway:
    description: Listeners, clients and the store. Flags and SEAWALL_* variables override it
    type: [object, "null"]
    additionalProperties: false
    properties:
      listen: {type: string, description: Where callers connect, default: "127.0.0.1:7400"}
      admin: {type: string, description: "Where health, metrics, the API and the console are served", default: "127.0.0.1:7401"}
      store: {type: string, description: "sqlite://PATH or postgres://..."}
      workers: {<<: &integer {type: [integer, string], pattern: '^\s*\+?\d+\s*$|\$\{'}, minimum: 1, maximum: 1024, description: Threads that serve calls}
      drainDelay: {<<: &duration {type: string, pattern: '^\s*\+?([Pp].*\d[A-Za-z]|\d.*[A-Za-zµ]|\d+:\d+:.*)\s*$|\$\{', examples: [250ms, 3s, 2m, PT3S]}, description: How long to go on accepting after SIGTERM, default: 0s}
      clients:
        <<: &named {type: [object, "null"], propertyNames: {pattern: '^[^\s_.\-][^\s.]*$', maxLength: 100}}
        description: The callers, by name. Needed to listen beyond loopback
        additionalProperties:
          type: object
          additionalProperties: false
          required: [token]
          properties:
            token: {<<: &text {type: [string, number, boolean]}, description: What it sends as Seawall-Token}
            tenants: {<<: &texts {type: [string, number, boolean, array, "null"], items: *text}, description: "The tenants that it may call for, or \"*\""}
            role: {<<: *text, description: For rate limits by role}
  operators:
    <<: *named
    description: Who may use the console, by name
    additionalProperties:
      type: object
      additionalProperties: false
      required: [token]
      properties:
        token: {<<: *text, description: 16 or more characters}
        role: {anyOf: [{enum: [read-only, acting]}, &variable {type: string, pattern: '\$\{'}], default: read-only}
  outbox:
    description: Where events go, by aggregatetype
    type: [object, "null"]
    additionalProperties:
      type: object
      additionalProperties: false
      minProperties: 1
      maxProperties: 1
      properties:
        kafka: {<<: *text, description: A topic}
        http: {type: string, description: "A method, a dependency and a path", examples: [POST /billing/events]}
  kafka:
    description: The Kafka cluster
    type: object
    additionalProperties: false
    required: [brokers]
    properties:
      brokers: {<<: *texts, description: "HOST:PORT, or a list of them"}
      tls:
        <<: &boolean_or_mapping {type: [boolean, string, object, "null"], pattern: &truth '^([Tt]rue|[Ff]alse|TRUE|FALSE|[Yy]es|[Nn]o|[Oo]n|[Oo]ff)$|\$\{'}
        additionalProperties: false
        properties: &certificates
          ca: {type: string, description: "The authorities to trust, as PEM or a file's path"}
          cert: {type: string, description: The client's certificate}
          key: {type: string, description: Its private key}
      sasl:
        type: object
        additionalProperties: false
        required: [mechanism, username, password]
        properties:
          mechanism: {anyOf: [{enum: [PLAIN, SCRAM-SHA-256, SCRAM-SHA-512]}, *variable]}
          username: *text
          password: *text
      properties: {type: [object, "null"], additionalProperties: *text, description: Further settings for librdkafka}
  redis:
    description: The server for shared rate limits and the cache
    type: object
    additionalProperties: false
    required: [url]
    properties:
      url: {type: string, examples: ["redis://127.0.0.1:6379"]}
  camunda: {$ref: "#/definitions/dependency"}
  webhook: {type: string, description: Where to tell of cases and settled writes, examples: [POST /alerts/seawall]}
  resilience:
    type: [object, "null"]
    additionalProperties: false
    properties:
      bulkheads:
        <<: *named
        description: Bulkheads that are shared by name
        additionalProperties: &bulkhead_keys
          type: [object, "null"]
          additionalProperties: false
          properties:
            maxConcurrentCalls: &places {<<: &count {<<: *integer, minimum: 1, maximum: 1000000}, description: Tries in flight, default: 100}
            maxConcurrent: *places
            queueSize: {<<: *count, minimum: 0, description: Calls that may wait for a place, default: 0}
            maxWaitDuration: {<<: *duration, description: How long they may wait}
            adaptive: {<<: &boolean {type: [boolean, string], pattern: *truth}, description: The limit follows the dependency's capacity, default: false}
      endpoints:
        <<: *named
        description: Limits on a Rust service's own routes
        additionalProperties:
          type: [object, "null"]
          additionalProperties: false
          properties:
            target: {<<: *duration, description: The time for the whole request, default: 10s}
            bulkhead: &bulkhead {<<: *bulkhead_keys, type: [object, string, "null"], description: "A limit on calls in flight, or the name of a shared one"}
            rateLimits: &rate_limits
              <<: &rate_limit
                type: object
                additionalProperties: false
                required: [limit, per]
                properties:
                  limit: {<<: *count, maximum: 1000000000, description: Calls allowed}
                  per: {<<: *duration, description: In this time}
                  by:
                    description: Each combination of these has its own bucket
                    anyOf: [&dimension {enum: [tenant, operation, client, role, actor, entity]}, {type: [array, "null"], items: *dimension}]
              type: [array, object, "null"]
              items: *rate_limit
              description: Token buckets. They count calls, not tries
      defaults:
        description: Any key of a dependency. A dependency overrides it, and an operation overrides that
        type: [object, "null"]
        additionalProperties: false
        properties: &settings
          url: {type: string, description: Where requests go}
          connectTimeout: {<<: *duration, description: "DNS, TCP and TLS together", default: 2s}
          proxy: {<<: *text, description: "An egress proxy's http:// URL, or none"}
          tls: {type: [object, "null"], additionalProperties: false, properties: *certificates}
          auth:
            <<: &mapping_or_none {type: [object, string, boolean], pattern: '^(none|false)$|\$\{', not: {const: true}, additionalProperties: false}
            minProperties: 1
            maxProperties: 1
            properties:
              basic: {type: object, additionalProperties: false, required: [username, password], properties: {username: *text, password: *text}}
              oauth2:
                description: Client credentials
                type: object
                additionalProperties: false
                required: [tokenUrl, clientId, clientSecret]
                properties:
                  tokenUrl: {type: string}
                  clientId: *text
                  clientSecret: *text
                  scope: *texts
                  audience: *text
                  clientAuth: {anyOf: [{enum: [basic, body]}, *variable], description: Where the credentials go, default: basic}
          timeout: {<<: *duration, description: One try, default: 10s}
          deadline: {<<: *duration, description: "The whole call: waits, tries and backoff. The default is 3 times the timeout"}
          critical: {<<: *boolean, description: "A commitment, such as a price: no fallback may stand in for it", default: false}
          fallback:
            <<: *mapping_or_none
            pattern: '^(source-of-truth|none|false)$|\$\{'
            description: What stands in for a read that failed
            examples: [{lastKnown: 10m}, source-of-truth, none]
            required: [lastKnown]
            properties:
              lastKnown: {<<: *duration, description: "The last good answer, if it is no older"}
          retry:
            type: [object, "null"]
            additionalProperties: false
            properties:
              maxAttempts: {<<: *count, maximum: 100, description: Tries in all, default: 3}
              initialDelay: {<<: *duration, description: The first wait. Each further one doubles, default: 100ms}
              maxDelay: {<<: *duration, description: The longest backoff, default: 2s}
              jitter: {<<: *boolean, description: Each wait is drawn from its upper half, default: true}
              budget:
                <<: *boolean_or_mapping
                additionalProperties: false
                properties:
                  percent: {<<: &percentage {type: [number, string], pattern: '^\s*[\d.]+\s*%?\s*$|\$\{', minimum: 0, maximum: 100}, description: Retries as a share of the last 10 s of calls, default: 10}
                  minPerSecond: {<<: *percentage, maximum: 1000000, description: A floor under that share, default: 5}
          hedge:
            <<: *mapping_or_none
            description: A second try beside a slow read
            required: [after]
            properties:
              after: {type: string, description: A duration or a percentile, examples: [50ms, p95]}
          requiresExternalIdempotency: {<<: *boolean, description: A write without a key is refused, default: true}
          requiresReconciliationOnTimeout: {<<: *boolean, description: "If false, an unknown outcome is only recorded", default: true}
          dedupeWindow: {anyOf: [*duration, {enum: [none, false]}], description: The dependency ignores a repeated key for this long}
          settleTime: {<<: *duration, description: How long a request that was given up on may still be on its way, default: 30s}
          retention: {<<: *duration, description: How long a settled record is kept, default: 7d}
          async: {<<: *boolean, description: Callers may ask for 202 Accepted, default: false}
          deliverWithin: {<<: *duration, description: How long a queued write is tried, default: 1h}
          circuitBreaker:
            <<: *boolean_or_mapping
            description: An operation that declares one gets its own circuit
            additionalProperties: false
            properties:
              failureRateThreshold: {<<: *percentage, minimum: 1, description: It opens when this percentage of tries has failed, default: 50}
              slowCallRateThreshold: {<<: *percentage, minimum: 1, description: Or when this percentage was slow, default: 60}
              slowCallDurationThreshold: {<<: *duration, description: A longer try is slow. The default is 80% of the timeout}
              minimumCalls: {<<: *count, description: Fewer tries are not judged, default: 20}
              window: {anyOf: [*count, *duration], description: "The last so many tries, or a duration", default: 100}
              openStateDuration: {<<: *duration, description: How long it stays open, default: 30s}
              permittedHalfOpenCalls: {<<: *count, description: Trial calls, default: 3}
          bulkhead: *bulkhead
          rateLimits: *rate_limits
          headers: {<<: &headers {type: [object, "null"], additionalProperties: {type: [string, number, boolean, "null"]}}, description: "Sent with every request, in place of the caller's"}
          errorHeaders: {<<: *headers, description: Headers for Seawall's own failures}
          idleTimeout: {<<: *duration, description: How long a streaming answer may be silent}
          maxBodySize: {<<: &size {type: [number, string], minimum: 0, examples: [64KiB, 10MiB]}, description: The largest request body, default: 10MiB}
          storeResponse: {<<: *boolean, description: Whether a write's answer is stored for replay, default: true}
          maxStoredResponse: {<<: *size, description: The largest body that is, default: 1MiB}
          scopeHeaders: {<<: *texts, description: "Request headers that say on whose behalf a call is made. If it is absent: Authorization, Cookie and others that are named like a secret"}
          key:
            description: Where a write's idempotency key is
            type: object
            additionalProperties: false
            minProperties: 1
            maxProperties: 1
            properties: {header: {type: string}, json: {type: string, description: A JSON pointer}, form: *text}
          answers:
            <<: &answer_rule
              type: object
              additionalProperties: false
              required: [is]
              properties:
                <<: &answer_tests
                  <<: &tests
                    header: {type: [object, "null"], description: "Values, by header"}
                    json: {type: [object, "null"], description: "Values, by JSON pointer"}
                    contains: {<<: *text, description: A text in the body}
                  status: {<<: *texts, description: "A status, a class such as 5xx, or a list of them"}
                is: {enum: [applied, rejected, not-applied, unknown, throttled]}
            type: [array, object, "null"]
            items: *answer_rule
            description: Ordered rules that go before the usual meaning of each status
          reconcile:
            description: How a write of unknown outcome is settled
            type: [object, string]
            pattern: '^(resend|manual|none)$|\$\{'
            additionalProperties: false
            properties:
              giveUpAfter: {<<: *duration, description: When a case opens, default: 15m}
              resend: {<<: *boolean, description: "Send it again with the same key, within dedupeWindow"}
              lookup: {type: string, description: The read that finds the write, examples: ["GET /charges/by-key/{key}"]}
              headers: {<<: *headers, description: The lookup's own headers}
              body: {description: The lookup's body}
              applied: {<<: &answer {type: object, additionalProperties: false, minProperties: 1, properties: *answer_tests}, description: The answers that prove it applied}
              notApplied: {<<: *answer, description: The answers that prove it not applied}
              replay: {type: string, description: A JSON pointer to what stands for the lost response}
      dependencies:
        <<: *named
        additionalProperties: {$ref: "#/definitions/dependency"}
definitions:
  dependency:
    type: [object, "null"]
    additionalProperties: false
    properties:
      <<: *settings
      operations:
        <<: *named
        additionalProperties:
          type: [object, "null"]
          additionalProperties: false
          properties:
            <<: *settings
            match: {type: string, description: A method and a path, examples: ["GET /customers/{id}", POST /charges]}
            when: {type: object, additionalProperties: false, minProperties: 1, properties: *tests, description: A further test of the request}
            effect: {anyOf: [{enum: [read, idempotent, write]}, *variable], description: "The default is read for GET, HEAD and OPTIONS, and otherwise write"}
