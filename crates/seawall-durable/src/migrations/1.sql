-- Format version 1. NAME is text that sorts by its bytes, and BYTES is a blob. Each dialect has its own words for them.
-- Times are milliseconds since 1970 on the store's clock.

CREATE TABLE seawall_schema (version BIGINT PRIMARY KEY);

CREATE TABLE external_call_attempt (
    attempt_id NAME PRIMARY KEY,
    generation BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    twin NAME,
    tenant_id NAME,
    external_system NAME NOT NULL,
    operation NAME NOT NULL,
    idempotency_key NAME NOT NULL,
    business_entity_type NAME,
    business_entity_id NAME,
    correlation_id NAME NOT NULL,
    status NAME NOT NULL,
    outcome NAME NOT NULL,
    request_hash BYTES NOT NULL,
    updated_at BIGINT NOT NULL,
    timeout_at BIGINT NOT NULL,
    due_at BIGINT,
    expires_at BIGINT,
    detail TEXT NOT NULL,
    response_snapshot BYTES
);

CREATE UNIQUE INDEX seawall_attempt_twin ON external_call_attempt (twin) WHERE twin IS NOT NULL;

CREATE INDEX seawall_attempt_due ON external_call_attempt (external_system, due_at) WHERE due_at IS NOT NULL;

CREATE INDEX seawall_attempt_expiry ON external_call_attempt (expires_at) WHERE expires_at IS NOT NULL;

CREATE INDEX seawall_attempt_status ON external_call_attempt (status, created_at, attempt_id);

CREATE INDEX seawall_attempt_success ON external_call_attempt (external_system, operation, updated_at)
    WHERE status = 'SUCCEEDED';

CREATE INDEX seawall_attempt_entity ON external_call_attempt (business_entity_id, created_at, attempt_id)
    WHERE business_entity_id IS NOT NULL;

CREATE INDEX seawall_attempt_key ON external_call_attempt (idempotency_key);

CREATE INDEX seawall_attempt_correlation ON external_call_attempt (correlation_id);

-- Apart from their records, which change far more often than a large request should be written.
CREATE TABLE seawall_request (
    attempt_id NAME PRIMARY KEY REFERENCES external_call_attempt ON DELETE CASCADE,
    snapshot BYTES NOT NULL
);

CREATE TABLE seawall_fallout (
    case_id NAME PRIMARY KEY,
    attempt_id NAME REFERENCES external_call_attempt ON DELETE CASCADE,
    state NAME NOT NULL,
    category NAME NOT NULL,
    severity NAME NOT NULL,
    opened_at BIGINT NOT NULL,
    detail TEXT NOT NULL
);

CREATE INDEX seawall_fallout_state ON seawall_fallout (state, opened_at, case_id);

CREATE INDEX seawall_fallout_attempt ON seawall_fallout (attempt_id);

CREATE TABLE seawall_circuit_order (
    circuit NAME NOT NULL,
    sequence BIGINT NOT NULL,
    ordered_at BIGINT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (circuit, sequence)
)
