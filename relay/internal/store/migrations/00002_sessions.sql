-- +goose Up
CREATE TABLE nodes (
    id      TEXT PRIMARY KEY,
    address TEXT NOT NULL,
    hash    BYTEA NOT NULL, -- of the secret with which it calls other nodes
    seen_at BIGINT NOT NULL
);

-- A machine is online while its node is in nodes.
CREATE TABLE machine_states (
    machine   TEXT PRIMARY KEY REFERENCES machines (name) ON DELETE CASCADE,
    node      TEXT NOT NULL,
    profile   TEXT NOT NULL,
    last_seen BIGINT NOT NULL
);

-- The index of what the machines report. They can rebuild it.
CREATE TABLE sessions (
    id         TEXT PRIMARY KEY,
    machine    TEXT NOT NULL REFERENCES machines (name) ON DELETE CASCADE,
    user_name  TEXT NOT NULL,
    name       TEXT NOT NULL,
    phase      BIGINT NOT NULL, -- rises with the state, so a late report undoes nothing
    ended      BOOLEAN NOT NULL,
    unread     BOOLEAN NOT NULL, -- an agent's session whose events the relay has yet to finish
    started_at BIGINT NOT NULL,
    report     TEXT NOT NULL
);
CREATE INDEX sessions_machine ON sessions (machine, ended);
CREATE INDEX sessions_user ON sessions (user_name, ended);
CREATE INDEX sessions_unread ON sessions (machine) WHERE unread;

-- Where the relay stands in each direction of an agent's session. The row is
-- made before the session starts, so it cannot refer to the index.
CREATE TABLE agent_sessions (
    session      TEXT PRIMARY KEY,
    machine      TEXT NOT NULL REFERENCES machines (name) ON DELETE CASCADE,
    user_name    TEXT NOT NULL,
    conversation TEXT NOT NULL,
    cwd          TEXT NOT NULL,
    mode         TEXT NOT NULL,
    activity     TEXT NOT NULL,
    title        TEXT NOT NULL,
    writer       TEXT NOT NULL,
    attempt      BIGINT NOT NULL,
    read_offset  BIGINT NOT NULL,
    input_end    BIGINT NOT NULL,
    input_closed BOOLEAN NOT NULL, -- to prompts
    awaited      TEXT NOT NULL, -- the last prompt, until it has its result
    created_at   BIGINT NOT NULL
);
CREATE INDEX agent_sessions_machine ON agent_sessions (machine);

-- The lines of an agent's stdin, end to end. One that has arrived is emptied,
-- and its row stays to recognise a repeat.
CREATE TABLE agent_inputs (
    session    TEXT NOT NULL REFERENCES agent_sessions (session) ON DELETE CASCADE,
    id         TEXT NOT NULL,
    end_offset BIGINT NOT NULL,
    line       BYTEA NOT NULL,
    PRIMARY KEY (session, id)
);

-- Approvals outlive their sessions, as the record of who allowed what.
CREATE TABLE approvals (
    id           TEXT PRIMARY KEY,
    session      TEXT NOT NULL,
    machine      TEXT NOT NULL,
    owner        TEXT NOT NULL,
    user_name    TEXT NOT NULL,
    approvers    TEXT NOT NULL,
    question     BYTEA NOT NULL,
    state        TEXT NOT NULL,
    decision     TEXT NOT NULL,
    decision_id  TEXT NOT NULL,
    decided_by   TEXT NOT NULL,
    reason       TEXT NOT NULL,
    confirmed    BOOLEAN NOT NULL, -- the machine has said how it ended
    requested_at BIGINT NOT NULL,
    decided_at   BIGINT NOT NULL
);
CREATE INDEX approvals_session ON approvals (session);
CREATE INDEX approvals_machine ON approvals (machine);
CREATE INDEX approvals_open ON approvals (machine) WHERE NOT confirmed;
CREATE INDEX approvals_user ON approvals (user_name, requested_at);
CREATE INDEX approvals_owner ON approvals (owner, requested_at);
