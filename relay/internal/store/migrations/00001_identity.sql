-- Every migration runs on both SQLite and PostgreSQL. Times are Unix
-- milliseconds, and 0 stands for "never".

-- +goose Up
CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value BYTEA NOT NULL
);

-- A removed user keeps their row. Policies name users, so whoever could take
-- the name again would inherit their machines.
CREATE TABLE users (
    name       TEXT PRIMARY KEY,
    role       TEXT NOT NULL,
    subject    TEXT NOT NULL, -- issuer and subject at the identity provider, or ''
    created_at BIGINT NOT NULL,
    removed_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX users_subject ON users (subject) WHERE subject <> '';

CREATE TABLE machines (
    name        TEXT PRIMARY KEY,
    owner       TEXT NOT NULL REFERENCES users (name),
    public_key  BYTEA NOT NULL,
    enrolled_at BIGINT NOT NULL
);
CREATE INDEX machines_owner ON machines (owner);

CREATE TABLE credentials (
    id         TEXT PRIMARY KEY,
    hash       BYTEA NOT NULL UNIQUE,
    kind       TEXT NOT NULL,
    user_name  TEXT NOT NULL REFERENCES users (name),
    issuer     TEXT NOT NULL,
    role       TEXT NOT NULL,
    machines   TEXT NOT NULL,
    machine    TEXT NOT NULL,
    session    TEXT NOT NULL,
    mode       TEXT NOT NULL,
    label      TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    not_after  BIGINT NOT NULL,
    used_at    BIGINT NOT NULL,
    revoked_at BIGINT NOT NULL
);
CREATE INDEX credentials_user ON credentials (user_name, kind);
CREATE INDEX credentials_machine ON credentials (machine);
CREATE INDEX credentials_revoked ON credentials (revoked_at) WHERE revoked_at > 0;

CREATE TABLE share_members (
    user_name TEXT NOT NULL REFERENCES users (name),
    share     TEXT NOT NULL REFERENCES credentials (id) ON DELETE CASCADE,
    PRIMARY KEY (user_name, share)
);
CREATE INDEX share_members_share ON share_members (share);

CREATE TABLE passkeys (
    id         TEXT PRIMARY KEY,
    user_name  TEXT NOT NULL REFERENCES users (name),
    name       TEXT NOT NULL,
    credential TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    used_at    BIGINT NOT NULL
);
CREATE INDEX passkeys_user ON passkeys (user_name);

-- State between two steps of a sign-in, which may reach different nodes.
CREATE TABLE ceremonies (
    id         TEXT PRIMARY KEY,
    state      TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE factor_attempts (
    user_name TEXT PRIMARY KEY REFERENCES users (name),
    attempts  BIGINT NOT NULL,
    since     BIGINT NOT NULL
);

-- Ids sort by time.
CREATE TABLE audit (
    id         TEXT PRIMARY KEY,
    at         BIGINT NOT NULL,
    user_name  TEXT NOT NULL,
    action     TEXT NOT NULL,
    machine    TEXT NOT NULL,
    session    TEXT NOT NULL,
    detail     TEXT NOT NULL,
    refused    BOOLEAN NOT NULL,
    credential TEXT NOT NULL,
    address    TEXT NOT NULL
);
CREATE INDEX audit_user ON audit (user_name, id);
CREATE INDEX audit_machine ON audit (machine, id);
