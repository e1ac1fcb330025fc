// The API's answers, as far as the console reads them. Only the type checker uses this file.

interface Page<Item> {
  items: Item[];
  next: string | null;
}

interface Identity {
  principal: string;
  role: string;
  tenant: string;
  system: string;
  version: string;
}

interface Usage {
  bytes: number;
  backlog: number;
  running: number;
  by_status: Record<string, number>;
}

interface Call {
  function: string;
  args?: unknown;
  body?: string;
  offered?: boolean;
}

interface Unit {
  tid: string;
  status: string;
  /** Absent, like all the rest, once its history has expired. */
  calls?: Call[];
  results?: unknown[];
  error?: string;
  queues?: string[];
  counters?: Record<string, number>;
  destinations?: string[];
  inbound_queues?: string[];
  deliveries?: Delivery[];
  principal?: string;
  submitted_at?: string;
  finished_at?: string;
  not_before?: string;
  retry_at?: string;
  hold_inbound?: boolean;
  on_failure?: string;
  reply_to?: { function: string; queues?: string[] };
  origin?: { system: string; tenant: string; principal: string; queue: string | null; tid: string };
  enqueued_by?: string;
  traceparent?: string;
  pipeline?: { name: string; step: string; document: string; key?: string };
  confirmed?: boolean;
  purged?: boolean;
  attempt_count?: number;
  attempts?: Attempt[];
  actions?: Deed[];
}

interface Delivery {
  destination: string;
  status: string;
  attempt_count: number;
  counters: Record<string, number>;
  in_doubt: boolean;
  remote_tid?: string;
  error?: string;
  results?: unknown[];
}

interface Attempt {
  number: number;
  destination?: string;
  started_at: string;
  ended_at: string;
  versions: Record<string, number>;
  error?: string;
  log: string[];
}

interface Deed {
  action: string;
  at: string;
  principal: string;
  destination?: string;
  reason: string | null;
  old_calls?: Call[];
}

interface Blocker {
  queue: string;
  status: string;
  unit?: string;
  error?: string;
  until?: string;
}

interface Queue {
  name: string;
  destination?: string;
  depth: number;
  status: string;
  blocked_by: Blocker | null;
  head: string | null;
  head_submitted_at: string | null;
  inbound_queues?: string[];
  lock?: string;
}

interface QueueLock {
  destination?: string;
  pattern: string;
  drain: boolean;
  locked_at: string;
  locked_by: string;
  reason: string | null;
}

interface Tally {
  matched: number;
  count: number;
  refusals: string[];
}

interface Scheduler {
  status: string;
  registered: boolean;
  dormant: boolean;
  attempts: number;
  pause: string;
  max_pause: string;
  time_slice: string;
}

interface Registration extends Scheduler {
  pattern: string;
  running: number;
  max_parallel: number | null;
  run_as: string | null;
}

interface Destination extends Scheduler {
  name: string;
  kind: string;
  url?: string;
  path?: string;
  backlog: number;
  connections: number;
  max_connections: number;
  error: string | null;
  retry_at: string | null;
  peer?: { system: string; tenant: string } | null;
}

interface Sender {
  number: number;
  system: string;
  tenant: string;
  principal: string;
  stopped: boolean;
}

interface Callable {
  name: string;
  callable: boolean;
  signature?: string;
  example?: unknown;
  reason?: string;
}

interface ModuleVersion {
  version: number;
  digest: string;
  size: number;
  uploaded_at: string;
  uploaded_by: string;
}

interface Module {
  name: string;
  active_version: number;
  reuse_instances: boolean;
  env: Record<string, string>;
  secrets: string[];
  functions: Callable[];
  versions: ModuleVersion[];
}

interface TableRow {
  key: string;
  size: number;
  value?: unknown;
  text?: string;
}

interface LogEntry {
  id: number;
  at: string;
  level: string;
  message: string;
  action?: string;
  principal?: string;
  reason?: string;
  tid?: string;
  destination?: string;
}

interface Token {
  id: string;
  principal: string;
  role: string;
  created_at: string;
  functions: string[] | null;
  queues: string[] | null;
  destinations: string[] | null;
  deny_hold: boolean;
  deny_not_before: boolean;
}

interface Tenant {
  name: string;
  created_at: string;
  suspended: boolean;
  suspended_because?: string;
  max_bytes: number | null;
  max_backlog: number | null;
  max_running: number | null;
  max_requests_per_second: number | null;
  weight: number;
  hosts: string[];
  folders?: string[];
}

interface FailureGroup {
  status: string;
  error: string | null;
  function: string;
  destination: string | null;
  count: number;
  tid: string;
  queue: string | null;
  since: string;
}

interface Overview {
  needs_attention: boolean;
  failures: FailureGroup[];
  queues: Queue[];
  destinations: { name: string; error: string; retry_at: string | null; backlog: number }[];
  sources: { kind: string; name: string; error: string }[];
  locks: QueueLock[];
  quotas: { name: string; used: number; limit: number; full: boolean }[];
  totals: Usage & { queues: number; failure_groups: number; oldest_waiting_since: string | null };
  complete: boolean;
}

interface Sample {
  at: string;
  submitted: number;
  finished: number;
  failed: number;
  backlog: number;
  oldest_age_seconds: number;
}

interface Step {
  name: string;
  kind: string;
  target: string;
  status: string;
  stopped: boolean;
  depth: number;
  failed: number;
  parked: number;
  passed: number;
  outage?: string | null;
  last_error: { at: string; tid: string; message: string } | null;
  queues: string;
  steps?: Step[];
}

interface Pipeline {
  name: string;
  version: number;
  saved_at: string;
  saved_by: string;
  order_by: string | null;
  watch: { path: string; error: string | null } | null;
  depth: number;
  status: string;
  steps: Step[];
  toml?: string;
  files?: Record<string, string>;
}

interface Trail {
  tid: string;
  status: string;
  complete: boolean;
  steps: { pipeline: string; step: string; depth: number; unit: Unit }[];
}

interface Timer {
  name: string;
  cron?: string;
  time_zone?: string;
  every?: string;
  at?: string;
  unit?: { calls?: Call[] };
  sweep?: { queue?: string; function?: string; destination?: string; max_failures?: number };
  stopped: boolean;
  next_at: string | null;
  last: { at: string; tid?: string; status?: string; retried?: number; error?: string } | null;
}

interface Cluster {
  store: string;
  nodes: {
    id: number;
    url: string;
    status: string;
    version: string;
    started_at: string;
    answering: boolean;
    tenants: string[];
  }[];
  unassigned: string[];
}
