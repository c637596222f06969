-- +goose Up
CREATE TABLE totp (
    user_name       TEXT PRIMARY KEY REFERENCES users (name),
    secret          TEXT NOT NULL, -- '' until one is confirmed
    pending         TEXT NOT NULL,
    pending_guarded BOOLEAN NOT NULL, -- a second factor vouched for the pending secret
    pending_until   BIGINT NOT NULL
);

-- The time steps whose codes have been used, while they could still be accepted.
CREATE TABLE totp_used (
    user_name TEXT NOT NULL REFERENCES users (name),
    step      BIGINT NOT NULL,
    PRIMARY KEY (user_name, step)
);

-- Removing a machine removes its proposals, or a plan for it could be run on
-- another machine that takes the name.
CREATE TABLE proposals (
    id         TEXT PRIMARY KEY,
    machine    TEXT NOT NULL REFERENCES machines (name) ON DELETE CASCADE,
    proposer   TEXT NOT NULL,
    sponsor    TEXT NOT NULL, -- the user in whose name the planner runs
    agent      TEXT NOT NULL,
    grants     TEXT NOT NULL,
    body       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    revision   BIGINT NOT NULL, -- counts changes, so that of two at once only one is made
    state      TEXT NOT NULL,
    progress   TEXT NOT NULL
);
CREATE INDEX proposals_proposer ON proposals (proposer, created_at);
CREATE INDEX proposals_state ON proposals (state);

CREATE TABLE notify_targets (
    id         TEXT PRIMARY KEY,
    user_name  TEXT NOT NULL REFERENCES users (name),
    credential TEXT NOT NULL, -- the browser sign-in that it ends with, or ''
    machines   TEXT NOT NULL,
    kind       TEXT NOT NULL,
    url        TEXT NOT NULL,
    secret     TEXT NOT NULL,
    events     TEXT NOT NULL,
    last_error TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX notify_targets_user ON notify_targets (user_name);

-- Ids sort by time.
CREATE TABLE outbox (
    id       TEXT PRIMARY KEY,
    target   TEXT NOT NULL REFERENCES notify_targets (id) ON DELETE CASCADE,
    message  TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due_at   BIGINT NOT NULL
);
CREATE INDEX outbox_target ON outbox (target, id);
