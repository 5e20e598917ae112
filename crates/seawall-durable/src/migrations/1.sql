-- Format version 1. `schema.rs` has each dialect's words for the types in capitals that are not SQL.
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

-- A case is about a write, or about something parked: an event, a message or a job.
CREATE TABLE seawall_fallout (
    case_id NAME PRIMARY KEY,
    attempt_id NAME REFERENCES external_call_attempt ON DELETE CASCADE,
    parked_id NAME,
    parked TEXT,
    parked_entity NAME,
    parked_correlation NAME,
    tenant NAME,
    dependency NAME,
    state NAME NOT NULL,
    category NAME NOT NULL,
    severity NAME NOT NULL,
    opened_at BIGINT NOT NULL,
    released_at BIGINT,
    detail TEXT NOT NULL
);

CREATE INDEX seawall_fallout_state ON seawall_fallout (state, category, opened_at, case_id);

CREATE INDEX seawall_fallout_tenant ON seawall_fallout (tenant, state, category, opened_at, case_id) WHERE tenant IS NOT NULL;

CREATE INDEX seawall_fallout_dependency ON seawall_fallout (dependency, state, category, opened_at, case_id)
    WHERE dependency IS NOT NULL;

CREATE INDEX seawall_fallout_entity ON seawall_fallout (parked_entity, opened_at) WHERE parked_entity IS NOT NULL;

CREATE INDEX seawall_fallout_attempt ON seawall_fallout (attempt_id);

CREATE UNIQUE INDEX seawall_fallout_parked ON seawall_fallout (parked_id) WHERE state = 'open';

CREATE INDEX seawall_fallout_correlation ON seawall_fallout (parked_correlation, opened_at) WHERE parked_correlation IS NOT NULL;

CREATE INDEX seawall_fallout_expiry ON seawall_fallout (released_at) WHERE released_at IS NOT NULL;

CREATE TABLE seawall_circuit_order (
    circuit NAME NOT NULL,
    sequence BIGINT NOT NULL,
    ordered_at BIGINT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (circuit, sequence)
);

-- The first five columns are Debezium's, and all the others have defaults. An event's state is ready, waiting (to be
-- tried again), parked (for an operator) or held (behind an earlier event of its aggregate that is one of those).
CREATE TABLE seawall_outbox (
    id UUID_TYPE NOT NULL UNIQUE,
    aggregatetype VARCHAR(255) NOT NULL,
    aggregateid VARCHAR(255) NOT NULL,
    type VARCHAR(255) NOT NULL,
    payload JSON_TYPE,
    version BIGINT NOT NULL DEFAULT 1,
    tenant_id TEXT,
    correlation_id TEXT,
    created_at BIGINT NOT NULL DEFAULT NOW_MS,
    seq RISING_KEY,
    state NAME NOT NULL DEFAULT 'ready',
    tries BIGINT NOT NULL DEFAULT 0,
    due_at BIGINT EVENT_CHECKS
) VACUUMED_OFTEN;

CREATE INDEX seawall_outbox_ready ON seawall_outbox (aggregatetype, seq) WHERE state = 'ready';

CREATE INDEX seawall_outbox_stuck ON seawall_outbox (aggregatetype, aggregateid, seq) WHERE state <> 'ready';

CREATE INDEX seawall_outbox_due ON seawall_outbox (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE seawall_lease (name NAME PRIMARY KEY, owner NAME NOT NULL, ends_at BIGINT NOT NULL);

CREATE TABLE seawall_inbox (
    consumer NAME NOT NULL,
    message_id NAME NOT NULL,
    expires_at BIGINT NOT NULL DEFAULT (NOW_MS + 2592000000),
    PRIMARY KEY (consumer, message_id)
);

CREATE INDEX seawall_inbox_expiry ON seawall_inbox (expires_at);

CREATE TABLE seawall_dead_letter (
    id NAME PRIMARY KEY,
    consumer NAME NOT NULL,
    state NAME NOT NULL,
    origin TEXT NOT NULL,
    cause TEXT NOT NULL,
    headers TEXT NOT NULL,
    message_key BYTES,
    body BYTES
);

CREATE INDEX seawall_dead_letter_replay ON seawall_dead_letter (consumer) WHERE state = 'replay';

CREATE TABLE seawall_command (
    id NAME PRIMARY KEY,
    request_hash BYTES NOT NULL,
    expires_at BIGINT NOT NULL,
    response TEXT NOT NULL
);

CREATE INDEX seawall_command_expiry ON seawall_command (expires_at);

CREATE TABLE seawall_audit (
    seq RISING_KEY,
    created_at BIGINT NOT NULL DEFAULT NOW_MS,
    tenant_id NAME,
    actor_id NAME,
    correlation_id NAME NOT NULL,
    entity_type NAME NOT NULL,
    entity_id NAME NOT NULL,
    action NAME NOT NULL,
    detail TEXT NOT NULL
);

CREATE INDEX seawall_audit_entity ON seawall_audit (entity_id, seq);

-- A job that is dead has no due_at. One that is paused names the write that it waits for.
CREATE TABLE seawall_job (
    id NAME PRIMARY KEY,
    kind NAME NOT NULL,
    generation BIGINT NOT NULL DEFAULT 0,
    tries BIGINT NOT NULL DEFAULT 0,
    due_at BIGINT,
    waits_for NAME,
    context TEXT NOT NULL,
    payload TEXT NOT NULL
) VACUUMED_OFTEN;

CREATE INDEX seawall_job_paused ON seawall_job (waits_for) WHERE waits_for IS NOT NULL;

CREATE INDEX seawall_job_due ON seawall_job (kind, due_at) WHERE due_at IS NOT NULL
