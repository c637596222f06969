// The JSON of the relay's routes, as protocol/api defines it. Times are RFC 3339.
import type { WireError } from "./error";

export type Role = "admin" | "operator" | "viewer" | "proposer";
export type ShareMode = "view" | "approve" | "write";
export type Access = ShareMode | "own";

export interface Me {
  user: string;
  /** Empty for the holder of a share link. */
  role: Role | "";
  credential: string;
  share?: Share;
  totp: boolean;
  passkey: boolean;
  relay_url: string;
  version: string;
}

export interface SignInMethods {
  sso: boolean;
  passkeys: boolean;
}

export interface Machine {
  name: string;
  owner: string;
  online: boolean;
  os: string;
  arch: string;
  version: string;
  sandbox: string;
  projects: string[] | null;
  grants: string[] | null;
  /** Those of the grants that nobody has to ask for. */
  standing_grants?: string[];
  problem?: string;
  last_seen?: string;
}

export interface Session {
  id: string;
  name: string;
  machine: string;
  command: string[] | null;
  project: string;
  cwd: string;
  mode: "pty" | "pipes";
  grants: string[] | null;
  state: "waiting" | "running" | "exited" | "lost";
  exit_code: number | null;
  signal: string;
  error?: WireError;
  user: string;
  agent?: string;
  title?: string;
  activity?: "idle" | "working" | "waiting";
  access: Access;
  started_at: string;
  ended_at?: string;
}

export interface Question {
  question: string;
  header?: string;
  multi_select?: boolean;
  options?: { label: string; description?: string }[];
}

/** What an approval card shows. An approval and an agent's event both have it. */
export interface Ask {
  kind?: "tool" | "grant";
  tool: string;
  input: unknown;
  summary: string;
  diff?: string;
  plan?: string;
  always?: string;
  questions?: Question[];
  expires_at?: string;
}

export interface Outcome {
  state: "pending" | "allowed" | "denied" | "expired" | "withdrawn";
  decided_by?: string;
  reason?: string;
}

export interface Approval extends Ask, Outcome {
  id: string;
  session: string;
  session_name?: string;
  machine: string;
  user: string;
  requested_at: string;
}

export interface GrantInput {
  grants: string[] | null;
  command: string[] | null;
  project: string;
  cwd: string;
  env?: Record<string, string>;
}

export interface Decision {
  id?: string;
  decision: "allow" | "allow_always" | "deny";
  reason?: string;
  answers?: Record<string, string>;
}

export interface Image {
  media_type: string;
  /** Base64. */
  data: string;
}

export interface Conversation {
  id: string;
  agent: string;
  title: string;
  cwd: string;
  project: string;
  updated_at: string;
  session?: string;
}

export interface Handoff {
  machine: string;
  cwd: string;
  command: string[];
}

export interface RelayEvent {
  type: string;
  id?: string;
  machine?: Machine;
  session?: Session;
  approval?: Approval;
}

export interface Share {
  id: string;
  session: string;
  mode: ShareMode;
  by: string;
  user?: string;
  expires_at: string;
  url?: string;
}

export interface Device {
  id: string;
  name: string;
  current: boolean;
  created_at: string;
  last_used_at?: string;
}

export interface Passkey {
  id: string;
  name: string;
  created_at: string;
  last_used_at?: string;
}

export interface PasskeyAnswer {
  ceremony: string;
  credential: unknown;
}

export interface Factor {
  code?: string;
  passkey?: PasskeyAnswer;
}

export interface AuditEvent {
  id: string;
  time: string;
  user: string;
  action: string;
  machine?: string;
  session?: string;
  detail?: string;
  refused: boolean;
  address?: string;
}

export interface Proposal {
  id: string;
  state: "planning" | "planned" | "refused" | "running" | "done" | "failed" | "rejected" | "expired";
  machine: string;
  /** Missing until the machine has chosen it, if the proposer named none. */
  project?: string;
  agent: string;
  grants: string[] | null;
  standing_grants?: string[];
  deletions?: string[];
  proposer: string;
  created_at: string;
  expires_at: string;
  version?: number;
  plan?: string;
  reason?: string;
  session?: string;
  decided_by?: string;
  text?: string;
  versions?: PlanVersion[];
}

export interface PlanVersion {
  version: number;
  note?: string;
  note_by?: string;
  plan?: string;
  cut?: boolean;
  reason?: string;
}

export interface Target {
  id: string;
  error?: string;
}
