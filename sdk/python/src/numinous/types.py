"""The API's objects, as typed dicts. Times are ISO 8601 text.

Generated from the OpenAPI document by tools/typegen.py. Do not edit.
"""

# ruff: noqa: E501
# fmt: off

from typing import Any, Literal

from typing_extensions import NotRequired, TypedDict


class Accounting(TypedDict):
    cpu_ms: float
    peak_memory_bytes: int


class Stall(TypedDict):
    evidence: list[str]
    since: str


class Activity(TypedDict):
    id: str
    idle_seconds: float
    last_activity_at: str
    stalled: NotRequired[Stall]
    state: Literal["creating", "running", "suspended", "failed", "terminated"]


class ActivityQuery(TypedDict):
    ids: list[str]


class SandboxGPU(TypedDict):
    count: int
    fraction: NotRequired[float]
    hourly_usd: float
    mode: Literal["dedicated", "fraction", "time_share", "oversubscribed", "batch"]
    type: str


class Hold(TypedDict):
    deadline: str
    message: str
    reason: Literal["credit_exhausted", "spend_threshold", "provider_outage"]
    since: str


class ModelProxy(TypedDict):
    hosts: NotRequired[list[str]]


class Network(TypedDict):
    allow: NotRequired[list[str]]
    egress: NotRequired[Literal["allow", "deny", "allowlist"]]


class ROMMount(TypedDict):
    mount_path: NotRequired[str]
    rom_id: str


class TeardownProof(TypedDict):
    cgroups: int
    checked_at: str
    mounts: int
    processes: int
    verified_absent: bool


class VolumeMount(TypedDict):
    mount_path: str
    volume_id: str


class Attempt(TypedDict):
    attempt: int
    auto_suspend_idle_seconds: int
    cause: NotRequired[str]
    cmd: NotRequired[list[str]]
    cost_usd: float
    created_at: str
    disk_gib: float
    ended_at: NotRequired[str]
    entrypoint: NotRequired[list[str]]
    expires_at: str
    gpu: NotRequired[SandboxGPU]
    held_seconds: NotRequired[float]
    holds: NotRequired[list[Hold]]
    id: str
    image: NotRequired[str]
    inference_sleep: NotRequired[bool]
    labels: dict[str, str]
    max_processes: int
    mem_gib: float
    message: NotRequired[str]
    model_proxy: NotRequired[ModelProxy]
    model_spend_pause_usd: NotRequired[float]
    network: Network
    node_id: NotRequired[str]
    outcome: float | None
    outcome_kind: NotRequired[str]
    outcome_label: NotRequired[str]
    parent_id: NotRequired[str]
    plane: Literal["gvisor", "microvm"]
    reservation_id: NotRequired[str]
    role: NotRequired[str]
    roms: NotRequired[list[ROMMount]]
    run_mode: NotRequired[Literal["docker"]]
    snapshot_id: NotRequired[str]
    snapshot_policy: Literal["continuous", "per_tool", "per_exec", "manual", "off"]
    stalled: NotRequired[Stall]
    start: NotRequired[Literal["pooled", "restored", "booted"]]
    state: Literal["creating", "running", "suspended", "failed", "terminated"]
    status: NotRequired[str]
    teardown_proof: NotRequired[TeardownProof]
    template_id: NotRequired[str]
    vcpu: int
    volumes: NotRequired[list[VolumeMount]]
    warnings: NotRequired[list[str]]


class StepCost(TypedDict):
    command: str
    cost_usd: float
    seconds: float
    seq: int


class AttemptCost(TypedDict):
    attempt: int
    boot_usd: float
    by_kind: NotRequired[dict[str, float]]
    compute_seconds: float
    next_before: NotRequired[int]
    sandbox_id: str
    steps: list[StepCost]
    steps_usd: float
    tail_usd: float
    total_cost_usd: float
    unbilled_provider_fault_usd: float
    unbilled_seconds: float


class NetworkRecord(TypedDict):
    addresses: NotRequired[list[str]]
    at: str
    cut: NotRequired[bool]
    denied: NotRequired[bool]
    failed: NotRequired[bool]
    host: NotRequired[str]
    kind: Literal["flow", "lookup"]
    protocol: NotRequired[str]
    reason: NotRequired[Literal["egress_deny", "not_listed", "tls_name", "http_host", "private_address", "protocol", "ipv6", "too_many_flows"]]
    received_bytes: NotRequired[int]
    remote: NotRequired[str]
    sent_bytes: NotRequired[int]
    seq: int
    server_name: NotRequired[str]
    step: NotRequired[int]
    type: NotRequired[str]


NetworkChange = TypedDict("NetworkChange", {
    "at": str,
    "from": Network,
    "to": Network,
})


class NetworkRemote(TypedDict):
    denials: int
    flows: int
    protocol: str
    received_bytes: int
    remote: str
    sent_bytes: int


class NetworkTotals(TypedDict):
    denials: int
    flows: int
    lookups: int
    received_bytes: int
    sent_bytes: int
    unlisted: int


class AttemptNetwork(TypedDict):
    attempt: int
    expired: NotRequired[bool]
    items: list[NetworkRecord]
    network: Network
    next_before: NotRequired[int]
    policy_changes: list[NetworkChange]
    remotes: list[NetworkRemote]
    sandbox_id: str
    totals: NetworkTotals


class Coverage(TypedDict):
    days: int
    sandboxes: int
    with_outcome: int
    with_run: int
    with_trial: int


class Presets(TypedDict):
    available: list[str]
    enabled: list[str]


class SourceLink(TypedDict):
    match: str
    name: NotRequired[str]
    url: str


class Attribution(TypedDict):
    aliases: dict[str, str]
    coverage: Coverage
    fields: list[str]
    presets: Presets
    sources: list[SourceLink]


class Backfilled(TypedDict):
    sandboxes: int


class BatchProgress(TypedDict):
    blocked: int
    cancelled: int
    done: int
    failed: int
    queued: int
    running: int
    total: int


class BatchTrial(TypedDict):
    attempts: int
    cause: NotRequired[str]
    exec_id: NotRequired[str]
    exit_code: NotRequired[int]
    message: NotRequired[str]
    name: str
    sandbox_id: NotRequired[str]
    state: Literal["blocked", "queued", "running", "done", "failed", "cancelled"]


class Batch(TypedDict):
    created_at: str
    ended_at: NotRequired[str]
    id: str
    labels: dict[str, str]
    name: str
    progress: BatchProgress
    state: Literal["open", "done", "cancelling", "cancelled"]
    trials: NotRequired[list[BatchTrial]]
    waiting_for: NotRequired[str]


class BatchItem(TypedDict):
    auto_suspend_idle_seconds: NotRequired[int]
    cause: NotRequired[str]
    cmd: NotRequired[list[str]]
    created_at: NotRequired[str]
    disk_gib: NotRequired[float]
    ended_at: NotRequired[str]
    entrypoint: NotRequired[list[str]]
    eta_seconds: NotRequired[float]
    expires_at: NotRequired[str]
    gpu: NotRequired[SandboxGPU]
    held_seconds: NotRequired[float]
    holds: NotRequired[list[Hold]]
    id: NotRequired[str]
    image: NotRequired[str]
    inference_sleep: NotRequired[bool]
    labels: NotRequired[dict[str, str]]
    max_processes: NotRequired[int]
    mem_gib: NotRequired[float]
    message: NotRequired[str]
    model_proxy: NotRequired[ModelProxy]
    model_spend_pause_usd: NotRequired[float]
    network: NotRequired[Network]
    node_id: NotRequired[str]
    ok: bool
    parent_id: NotRequired[str]
    plane: NotRequired[Literal["gvisor", "microvm"]]
    reservation_id: NotRequired[str]
    retryable: NotRequired[bool]
    roms: NotRequired[list[ROMMount]]
    run_mode: NotRequired[Literal["docker"]]
    snapshot_id: NotRequired[str]
    snapshot_policy: NotRequired[Literal["continuous", "per_tool", "per_exec", "manual", "off"]]
    stalled: NotRequired[Stall]
    start: NotRequired[Literal["pooled", "restored", "booted"]]
    state: NotRequired[Literal["creating", "running", "suspended", "failed", "terminated"]]
    status: NotRequired[int]
    teardown_proof: NotRequired[TeardownProof]
    template_id: NotRequired[str]
    vcpu: NotRequired[int]
    volumes: NotRequired[list[VolumeMount]]
    warnings: NotRequired[list[str]]


class Event(TypedDict):
    at: str
    detail: dict[str, Any]
    kind: str


class Grant(TypedDict):
    amount_usd: float
    created_at: str
    id: str
    note: NotRequired[str]
    remaining_usd: float


class Billing(TypedDict):
    balance_usd: float
    events: list[Event]
    grants: list[Grant]
    hourly_usd: float
    prepaid: bool
    spent_month_usd: float
    spent_today_usd: float
    spent_usd: float


class Binary(TypedDict):
    path: str
    sha256: str
    size_bytes: int


class Bucket(TypedDict):
    access_key_id: str
    endpoint: str
    name: str
    region: NotRequired[str]
    updated_at: str


class BucketLogin(TypedDict):
    access_key_id: str
    endpoint: NotRequired[str]
    region: NotRequired[str]
    secret_access_key: str
    session_token: NotRequired[str]


class BuildCacheEntry(TypedDict):
    created_at: str
    description: str
    kind: Literal["step", "mount", "context"]
    size_bytes: int
    used_at: str


class BuildCachePruned(TypedDict):
    entries: int
    size_bytes: int


class Error(TypedDict):
    cause: str
    eta_seconds: NotRequired[float]
    message: str
    retryable: bool


class Template(TypedDict):
    build_log: str
    created_at: str
    id: str
    image: NotRequired[str]
    name: str
    sandbox_id: NotRequired[str]
    state: Literal["building", "ready", "retired"]
    warm_cmd: NotRequired[str]


class BuildEvent(TypedDict):
    error: NotRequired[Error]
    log: NotRequired[str]
    template: NotRequired[Template]


class Resource(TypedDict):
    free: float
    reserved: float
    total: float
    used: float


class Room(TypedDict):
    eta_seconds: NotRequired[float]
    free: int
    mem_gib: float
    reservable: int
    reserved: int
    vcpu: int


class Capacity(TypedDict):
    mem_gib: Resource
    refusal: NotRequired[Error]
    shapes: list[Room]
    vcpu: Resource


class CellRoute(TypedDict):
    api_url: str
    cell: str
    local: bool
    org: str


class Checkpoint(TypedDict):
    name: NotRequired[str]


class Distribution(TypedDict):
    max: float | None
    mean: float | None
    min: float | None
    n: int
    p50: float | None
    p90: float | None
    p95: float | None
    p99: float | None


class CheckpointStats(TypedDict):
    bytes_per_trial: Distribution
    checkpoints: int
    per_trial: Distribution
    since: str
    size_bytes: int
    trials: int


class FileChange(TypedDict):
    kind: str
    op: Literal["added", "modified", "deleted"]
    path: str
    sha256: NotRequired[str]
    sha256_before: NotRequired[str]
    size_before_bytes: int
    size_bytes: int


class FileChanges(TypedDict):
    added: int
    changes: list[FileChange]
    deleted: int
    modified: int
    truncated: bool
    unavailable: NotRequired[Literal["expired", "none"]]


class StepFlow(TypedDict):
    denied: NotRequired[bool]
    failed: NotRequired[bool]
    host: NotRequired[str]
    protocol: str
    received_bytes: int
    remote: str
    sent_bytes: int


class StepLookup(TypedDict):
    denied: NotRequired[bool]
    name: str
    type: str


class StepProcess(TypedDict):
    argv: list[str]
    cpu_ms: float
    ended_at: NotRequired[str]
    exit_code: int
    parent_pid: int
    peak_memory_bytes: int
    pid: int
    started_at: str


class TrajectoryTotals(TypedDict):
    cache_read_tokens: int
    cache_write_tokens: int
    calls: int
    cost_usd: float
    input_tokens: int
    messages: int
    output_tokens: int
    unpriced_calls: int


class Step(TypedDict):
    abandoned: NotRequired[bool]
    before_snapshot_id: NotRequired[str]
    cause: NotRequired[str]
    checkpoint: Literal["stored", "disk_only", "expired", "none"]
    command: str
    cpu_ms: float
    duration_ms: float
    ended_at: str
    exec_id: NotRequired[str]
    exit_code: int
    files: NotRequired[FileChanges]
    flows: NotRequired[list[StepFlow]]
    kind: Literal["exec", "tool"]
    lookups: NotRequired[list[StepLookup]]
    parent_seq: int
    peak_memory_bytes: int
    process_count: int
    processes: NotRequired[list[StepProcess]]
    received_bytes: int
    sent_bytes: int
    seq: int
    snapshot_id: str
    started_at: str
    trajectory: NotRequired[TrajectoryTotals]


class StepPair(TypedDict):
    against: NotRequired[Step]
    differs: NotRequired[list[str]]
    same: bool
    step: NotRequired[Step]


class Comparison(TypedDict):
    against: str
    first_divergence: int | None
    pairs: list[StepPair]
    sandbox_id: str
    truncated: bool


class Cost(TypedDict):
    by_kind: NotRequired[dict[str, float]]
    compute_seconds: float
    total_cost_usd: float
    unbilled_provider_fault_usd: float
    unbilled_seconds: float


class CostPoint(TypedDict):
    cost_usd: float
    t: str


class CostSeries(TypedDict):
    points: list[CostPoint]
    step_minutes: int


class CreateSandbox(TypedDict):
    auto_suspend_idle_seconds: NotRequired[int]
    disk_gib: NotRequired[float]
    entrypoint: NotRequired[bool]
    env: NotRequired[dict[str, str]]
    exact_checkpoints: NotRequired[bool]
    gpu: NotRequired[int]
    gpu_fraction: NotRequired[float]
    gpu_max_hr: NotRequired[float]
    gpu_mode: NotRequired[Literal["shared", "dedicated"]]
    gpu_oversubscribe: NotRequired[bool]
    gpu_type: NotRequired[str]
    image: NotRequired[str]
    inference_sleep: NotRequired[bool]
    labels: NotRequired[dict[str, str]]
    launch_token: NotRequired[str]
    max_processes: NotRequired[int]
    mem_gib: NotRequired[float]
    memory_ttl_seconds: NotRequired[int]
    model_proxy: NotRequired[ModelProxy]
    model_spend_pause_usd: NotRequired[float]
    network: NotRequired[Network]
    plane: NotRequired[Literal["auto", "gvisor", "docker", "microvm", "firecracker"]]
    retention: NotRequired[Literal["default", "memory_7d", "7d", "30d", "forever"]]
    rom_id: NotRequired[str]
    roms: NotRequired[list[ROMMount]]
    run_mode: NotRequired[Literal["docker"]]
    snapshot_policy: NotRequired[Literal["auto", "continuous", "per_tool", "per_exec", "manual", "off"]]
    snapshot_retention: NotRequired[int]
    snapshot_ttl_seconds: NotRequired[int]
    template_id: NotRequired[str]
    ttl_seconds: NotRequired[int]
    vcpu: NotRequired[int]
    volumes: NotRequired[list[VolumeMount]]
    wait: NotRequired[bool]
    wait_for_slot_sec: NotRequired[int]


class CreateBatch(TypedDict):
    items: list[CreateSandbox]


class CreateExport(TypedDict):
    overwrite: NotRequired[bool]
    path: str
    request_token: NotRequired[str]
    to: NotRequired[str]


class CreateKey(TypedDict):
    name: str


class CreateROM(TypedDict):
    files: dict[str, str]
    name: str


class CreateReservation(TypedDict):
    committed: NotRequired[bool]
    count: int
    duration_minutes: NotRequired[float]
    labels: NotRequired[dict[str, str]]
    mem_gib: float
    vcpu: int


class CreateShare(TypedDict):
    expires_in_days: NotRequired[float]
    files: NotRequired[bool]
    key: str
    kind: Literal["run", "trial"]
    title: NotRequired[str]


class CreateSnapshot(TypedDict):
    label: NotRequired[str]


class CreateVolume(TypedDict):
    datacenter: NotRequired[str]
    kind: NotRequired[Literal["sandbox", "gpu"]]
    name: str
    plane: NotRequired[Literal["auto", "gvisor", "docker", "microvm", "firecracker"]]
    size_gib: NotRequired[float]


class CreateWebhook(TypedDict):
    description: NotRequired[str]
    events: NotRequired[list[str]]
    url: str


class DayStats(TypedDict):
    by_cause: dict[str, int]
    by_state: dict[str, int]
    day: str
    provider_faults: int
    sandboxes: int


class Declared(TypedDict):
    healthcheck: NotRequired[list[str]]
    labels: NotRequired[dict[str, str]]
    ports: NotRequired[list[str]]
    stop_signal: NotRequired[str]
    volumes: NotRequired[list[str]]


class DeliveryAttempt(TypedDict):
    at: str
    duration_ms: float
    error: NotRequired[str]
    status: NotRequired[int]


class WebhookEvent(TypedDict):
    data: dict[str, Any]
    org_id: str
    timestamp: str
    type: str


class Delivery(TypedDict):
    attempts: list[DeliveryAttempt]
    created_at: str
    id: str
    next_attempt_at: NotRequired[str]
    payload: WebhookEvent
    sandbox_id: NotRequired[str]
    state: Literal["pending", "delivered", "failed"]
    type: str
    webhook_id: str


class ErrorBody(TypedDict):
    detail: Error


class Exec(TypedDict):
    accounting: NotRequired[Accounting]
    argv: NotRequired[list[str]]
    cause: NotRequired[str]
    command: NotRequired[str]
    ended_at: NotRequired[str]
    exec_id: str
    exit_code: int
    message: NotRequired[str]
    output_expired: NotRequired[bool]
    sandbox_id: str
    started_at: str
    status: Literal["running", "done", "error"]
    stderr: str
    stderr_bytes: int
    stdout: str
    stdout_bytes: int
    terminal: NotRequired[bool]
    truncated: bool


class Export(TypedDict):
    created_at: str
    expires_at: NotRequired[str]
    export_id: str
    path: str
    sandbox_id: str
    sha256: str
    size_bytes: int
    state: Literal["done"]
    to: NotRequired[str]


class Fanout(TypedDict):
    count: int
    disk_gib: NotRequired[float]
    env: NotRequired[dict[str, str]]
    exact_checkpoints: NotRequired[bool]
    image: NotRequired[str]
    labels: NotRequired[dict[str, str]]
    mem_gib: NotRequired[float]
    network: NotRequired[Network]
    plane: NotRequired[Literal["auto", "gvisor", "docker", "microvm", "firecracker"]]
    run_mode: NotRequired[Literal["docker"]]
    size: NotRequired[str]
    snapshot_policy: NotRequired[Literal["auto", "continuous", "per_tool", "per_exec", "manual", "off"]]
    template_id: NotRequired[str]
    ttl_seconds: NotRequired[int]
    vcpu: NotRequired[int]


class FileContent(TypedDict):
    content_b64: str
    path: str


class FileEntry(TypedDict):
    gid: int
    kind: Literal["regular", "directory", "symlink", "other"]
    mode: str
    modified_at: str
    name: str
    size_bytes: int
    target: NotRequired[str]
    uid: int


class FileWritten(TypedDict):
    path: str
    size_bytes: int


class ForkChild(TypedDict):
    env: NotRequired[dict[str, str]]
    labels: NotRequired[dict[str, str]]


class Fork(TypedDict):
    count: NotRequired[int]
    disk_only: NotRequired[bool]
    each: NotRequired[list[ForkChild]]
    env: NotRequired[dict[str, str]]
    inherit_execs: NotRequired[bool]
    labels: NotRequired[dict[str, str]]
    snapshot_policy: NotRequired[Literal["auto", "continuous", "per_tool", "per_exec", "manual", "off"]]
    ttl_seconds: NotRequired[int]


class Sandbox(TypedDict):
    auto_suspend_idle_seconds: int
    cause: NotRequired[str]
    cmd: NotRequired[list[str]]
    created_at: str
    disk_gib: float
    ended_at: NotRequired[str]
    entrypoint: NotRequired[list[str]]
    expires_at: str
    gpu: NotRequired[SandboxGPU]
    held_seconds: NotRequired[float]
    holds: NotRequired[list[Hold]]
    id: str
    image: NotRequired[str]
    inference_sleep: NotRequired[bool]
    labels: dict[str, str]
    max_processes: int
    mem_gib: float
    message: NotRequired[str]
    model_proxy: NotRequired[ModelProxy]
    model_spend_pause_usd: NotRequired[float]
    network: Network
    node_id: NotRequired[str]
    parent_id: NotRequired[str]
    plane: Literal["gvisor", "microvm"]
    reservation_id: NotRequired[str]
    roms: NotRequired[list[ROMMount]]
    run_mode: NotRequired[Literal["docker"]]
    snapshot_id: NotRequired[str]
    snapshot_policy: Literal["continuous", "per_tool", "per_exec", "manual", "off"]
    stalled: NotRequired[Stall]
    start: NotRequired[Literal["pooled", "restored", "booted"]]
    state: Literal["creating", "running", "suspended", "failed", "terminated"]
    teardown_proof: NotRequired[TeardownProof]
    template_id: NotRequired[str]
    vcpu: int
    volumes: NotRequired[list[VolumeMount]]
    warnings: NotRequired[list[str]]


class Forked(TypedDict):
    children: list[Sandbox]
    created: int
    execs: NotRequired[dict[str, list[str]]]
    parent: str
    refusal: NotRequired[Error]
    requested: int
    snapshot: str
    snapshot_ref: str


class GPUJob(TypedDict):
    cause: NotRequired[str]
    exec_id: NotRequired[str]
    exit_code: NotRequired[int]
    id: str
    message: NotRequired[str]
    sandbox_id: NotRequired[str]
    state: Literal["queued", "running", "done", "failed", "cancelled"]


class GPUProgress(TypedDict):
    cancelled: int
    done: int
    failed: int
    queued: int
    running: int
    total: int


class GPUBatch(TypedDict):
    at_risk: bool
    created_at: str
    deadline_at: str
    ended_at: NotRequired[str]
    gpu_type: str
    hourly_usd: float
    id: str
    jobs: NotRequired[list[GPUJob]]
    labels: dict[str, str]
    progress: GPUProgress
    state: Literal["open", "done", "missed", "cancelling", "cancelled"]
    waiting_for: NotRequired[str]


class GPUCard(TypedDict):
    driver: str
    free_fraction: float
    free_oversubscribed: int
    free_time_shares: int
    hourly_usd: float
    id: str
    mem_gib: float
    no_fractions: NotRequired[str]
    no_turns: NotRequired[str]
    node_id: NotRequired[str]
    type: str
    use: Literal["free", "dedicated", "fractions", "turns"]


class GPUQuote(TypedDict):
    deadline_seconds: float
    gpu_type: str
    hourly_usd: float
    list_hourly_usd: float


class Health(TypedDict):
    ok: bool
    version: str


class Identity(TypedDict):
    key_id: str
    org_id: str
    org_name: str


class Image(TypedDict):
    created_at: str
    digest: str
    imported: bool
    name: str
    size_bytes: int


class KeptContext(TypedDict):
    base: NotRequired[str]
    name: str
    removed: NotRequired[list[str]]
    version: str


class Key(TypedDict):
    created_at: str
    id: str
    key: NotRequired[str]
    made_by: NotRequired[str]
    name: str
    revoked_at: NotRequired[str]


class ValueCost(TypedDict):
    by_kind: NotRequired[dict[str, float]]
    compute_seconds: float
    total_cost_usd: float
    unbilled_provider_fault_usd: float
    unbilled_seconds: float
    value: str


class LabelUsage(TypedDict):
    items: list[ValueCost]
    key: str
    total: Cost
    unlabelled: Cost
    values: int


class LabelValues(TypedDict):
    items: list[str]
    key: str
    next_offset: NotRequired[int]


class LatencySeries(TypedDict):
    definition: str
    max: float | None
    mean: float | None
    min: float | None
    n: int
    p50: float | None
    p90: float | None
    p95: float | None
    p99: float | None


class Latency(TypedDict):
    checkpoint_pause: LatencySeries
    fork: LatencySeries
    resume: LatencySeries
    since: str
    start: LatencySeries


class Lease(TypedDict):
    admitted: int
    items: list[BatchItem]
    lease_admission: Literal["full", "partial", "none"]
    lease_id: str


class LimitsUse(TypedDict):
    concurrent: int
    gpus: int
    mem_gib: float
    spent_month_usd: float
    spent_today_usd: float
    starts_last_day: int
    starts_last_hour: int
    vcpu: int
    waiting: int


class LimitsReport(TypedDict):
    admission_wait_sec: int
    budget_mode: Literal["hard", "warn"]
    cap_mode: NotRequired[Literal["hard", "warn"]]
    current: LimitsUse
    daily_budget_usd: float
    max_concurrent: int
    max_gpus: int
    max_mem_gib: float
    max_starts_per_day: int
    max_starts_per_hour: int
    max_vcpu: int
    monthly_budget_usd: float


class Link(TypedDict):
    name: NotRequired[str]
    url: str


class ListActivity(TypedDict):
    items: list[Activity]


class ListBatchItem(TypedDict):
    items: list[BatchItem]


class ListBucket(TypedDict):
    items: list[Bucket]


class ListBuildCacheEntry(TypedDict):
    items: list[BuildCacheEntry]


class ListDelivery(TypedDict):
    items: list[Delivery]


class ListExec(TypedDict):
    items: list[Exec]


class ListGPUCard(TypedDict):
    items: list[GPUCard]


class ListImage(TypedDict):
    items: list[Image]


class ListKey(TypedDict):
    items: list[Key]


class ModelKey(TypedDict):
    host: str
    updated_at: str


class ListModelKey(TypedDict):
    items: list[ModelKey]


class NetworkPreset(TypedDict):
    name: str
    rules: list[str]


class ListNetworkPreset(TypedDict):
    items: list[NetworkPreset]


class ROM(TypedDict):
    created_at: str
    digest: str
    file_count: int
    id: str
    name: str
    names: NotRequired[list[str]]
    rom_id: str
    size_bytes: int


class ListROM(TypedDict):
    items: list[ROM]


class Registry(TypedDict):
    host: str
    updated_at: str
    username: str


class ListRegistry(TypedDict):
    items: list[Registry]


class Share(TypedDict):
    created_at: str
    expires_at: str | None
    files: bool
    key: str
    kind: Literal["run", "trial"]
    slug: str
    title: str
    token: str
    url: str


class ListShare(TypedDict):
    items: list[Share]


class Size(TypedDict):
    committed_hourly_usd: float
    hourly_usd: float
    mem_gib: float
    name: str
    vcpu: int


class ListSize(TypedDict):
    items: list[Size]


class Snapshot(TypedDict):
    command: NotRequired[str]
    created_at: str
    durable_at: NotRequired[str]
    durable_ref: str
    durable_verified: bool | None
    id: str
    kind: str
    label: NotRequired[str]
    memory: bool
    no_memory_reason: NotRequired[str]
    parent_id: NotRequired[str]
    pause_ms: float
    pinned: bool
    sandbox_id: str
    sha256: str
    size_bytes: int
    trajectory: NotRequired[TrajectoryTotals]


class ListSnapshot(TypedDict):
    items: list[Snapshot]


class Webhook(TypedDict):
    created_at: str
    description: NotRequired[str]
    events: list[str]
    id: str
    secret: NotRequired[str]
    url: str


class ListWebhook(TypedDict):
    items: list[Webhook]


class Logs(TypedDict):
    logs: str
    sandbox_id: str
    truncated: bool


class ManifestChange(TypedDict):
    after: NotRequired[str]
    before: NotRequired[str]
    kind: Literal["os", "declared", "package", "binary", "directory"]
    name: str
    op: Literal["added", "removed", "changed"]


class ManifestDiff(TypedDict):
    against_id: str
    changes: list[ManifestChange]
    same_tree: bool
    template_id: str


class Part(TypedDict):
    call_id: NotRequired[str]
    error: NotRequired[bool]
    name: NotRequired[str]
    text: NotRequired[str]
    type: Literal["text", "thinking", "tool_call", "tool_result", "tools", "media", "other"]


class Message(TypedDict):
    parts: list[Part]
    reply: NotRequired[bool]
    role: Literal["system", "user", "assistant", "tool"]
    seq: int


class MetricRecording(TypedDict):
    max_samples: int
    retained_samples: int


class MetricWindow(TypedDict):
    next_before: int | None


class Sample(TypedDict):
    at: str
    cpu_cores: float
    disk_bytes: int
    memory_bytes: int
    processes: int
    received_bytes: int
    sent_bytes: int
    seq: int


class Metrics(TypedDict):
    recording: MetricRecording
    samples: list[Sample]
    sandbox_id: str
    window: MetricWindow


class ModelCall(TypedDict):
    api: Literal["messages", "chat", "responses"]
    cache_read_tokens: int
    cache_write_tokens: int
    context: list[list[int]]
    cost_usd: NotRequired[float]
    ended_at: str
    host: str
    input_tokens: int
    messages: list[Message]
    model: str
    output_tokens: int
    pending: NotRequired[bool]
    sandbox_id: str
    seq: int
    started_at: str
    stop_reason: NotRequired[str]
    truncated: NotRequired[bool]


class ModelPrice(TypedDict):
    cache_read_usd: NotRequired[float]
    cache_write_usd: NotRequired[float]
    input_usd: float
    output_usd: float


class NetworkApplied(TypedDict):
    allow: NotRequired[list[str]]
    applied_at: str
    checks: list[str]
    egress: NotRequired[Literal["allow", "deny", "allowlist"]]
    enforcer: Literal["gateway"]
    flows_cut: int
    proxied: bool
    rules: list[str]
    sandbox_id: str
    sha256: str
    source_address: NotRequired[str]


class NetworkManifest(TypedDict):
    allow: NotRequired[list[str]]
    applied_at: str
    checks: list[str]
    egress: NotRequired[Literal["allow", "deny", "allowlist"]]
    enforcer: Literal["gateway"]
    proxied: bool
    rules: list[str]
    sandbox_id: str
    sha256: str
    source_address: NotRequired[str]


class NetworkReport(TypedDict):
    expired: NotRequired[bool]
    items: list[NetworkRecord]
    network: Network
    next_before: NotRequired[int]
    policy_changes: list[NetworkChange]
    remotes: list[NetworkRemote]
    sandbox_id: str
    totals: NetworkTotals


class OS(TypedDict):
    id: str
    name: str
    version: str


class TemplateSource(TypedDict):
    build_args: NotRequired[dict[str, str]]
    context_tar_b64: NotRequired[str]
    dockerfile: NotRequired[str]
    image: NotRequired[str]
    kept_context: NotRequired[KeptContext]
    no_cache: NotRequired[bool]
    secrets_b64: NotRequired[dict[str, str]]
    target: NotRequired[str]
    type: Literal["image", "dockerfile"]
    warm_cmd: NotRequired[str]


class PackTemplate(TypedDict):
    exact_checkpoints: NotRequired[bool]
    mem_gib: NotRequired[float]
    name: str
    network: NotRequired[Network]
    plane: NotRequired[Literal["auto", "gvisor", "docker", "microvm", "firecracker"]]
    run_mode: NotRequired[Literal["docker"]]
    source: TemplateSource
    vcpu: NotRequired[int]


class Package(TypedDict):
    location: NotRequired[str]
    manager: Literal["dpkg", "apk", "python", "npm", "conda"]
    name: str
    version: str


class PageBatch(TypedDict):
    items: list[Batch]
    limit: int
    offset: int
    total: int


class PageGPUBatch(TypedDict):
    items: list[GPUBatch]
    limit: int
    offset: int
    total: int


class Run(TypedDict):
    attempts: int
    by_cause: dict[str, int]
    by_state: dict[str, int]
    last_trial_at: str
    link: NotRequired[Link]
    mean_outcome: float | None
    name: NotRequired[str]
    run: str
    scored: int
    source: NotRequired[str]
    source_ref: NotRequired[str]
    started_at: str
    title: NotRequired[str]
    trials: int


class PageRun(TypedDict):
    items: list[Run]
    limit: int
    offset: int
    total: int


class PageSandbox(TypedDict):
    items: list[Sandbox]
    limit: int
    offset: int
    total: int


class Trial(TypedDict):
    agent: NotRequired[str]
    attempts: int
    cause: NotRequired[str]
    cost_usd: float
    ended_at: NotRequired[str]
    link: NotRequired[Link]
    model: NotRequired[str]
    outcome: float | None
    outcome_kind: NotRequired[str]
    outcome_label: NotRequired[str]
    pinned: bool
    run: NotRequired[str]
    run_name: NotRequired[str]
    sandbox_id: str
    sandboxes: int
    session: NotRequired[str]
    settled: bool
    source: NotRequired[str]
    source_ref: NotRequired[str]
    started_at: str
    state: Literal["creating", "running", "suspended", "failed", "terminated"]
    status: NotRequired[str]
    task: NotRequired[str]
    trial: str


class PageTrial(TypedDict):
    items: list[Trial]
    limit: int
    offset: int
    total: int


class PatchLabels(TypedDict):
    labels: dict[str, str | None]


class PatchRun(TypedDict):
    title: NotRequired[str]


class PatchSnapshotPolicy(TypedDict):
    inherit: NotRequired[bool]
    memory_ttl_seconds: NotRequired[int]
    retention: NotRequired[Literal["default", "memory_7d", "7d", "30d", "forever"]]
    snapshot_retention: NotRequired[int]
    snapshot_ttl_seconds: NotRequired[int]


class PlannedGPUJob(TypedDict):
    command: str
    env: NotRequired[dict[str, str]]
    estimate_gpu_seconds: NotRequired[float]
    image: NotRequired[str]
    mem_gib: NotRequired[float]
    template_id: NotRequired[str]
    vcpu: NotRequired[int]


class PlannedTrial(TypedDict):
    command: NotRequired[str]
    depends_on: NotRequired[list[str]]
    name: NotRequired[str]
    spec: CreateSandbox


class Point(TypedDict):
    created: int
    ended: int
    failed: int
    running: int
    t: str


class Prices(TypedDict):
    committed_factor: float
    committed_floor_month_usd: float
    egress_gib_usd: float
    extra_gib_hour_usd: float
    free_reservation_share: float
    free_s3_endpoints: list[str]
    gpu_hour_usd: dict[str, float]
    included_gib_per_vcpu: float
    models: NotRequired[dict[str, ModelPrice]]
    prepaid: bool
    storage_gib_month_usd: float
    suspended_gib_month_usd: float
    vcpu_hour_usd: float
    volume_gib_month_usd: float


class ROMChunks(TypedDict):
    chunks: list[str]


class ROMChunksStored(TypedDict):
    chunk_count: int
    size_bytes: int


class RegistryLogin(TypedDict):
    password: str
    username: str


class ReportSpend(TypedDict):
    amount_usd: NotRequired[float]
    cumulative_usd: NotRequired[float]
    kind: NotRequired[Literal["usage", "credit_exhausted", "credit_restored"]]
    note: NotRequired[dict[str, Any]]
    source: str
    tokens_in: NotRequired[int]
    tokens_out: NotRequired[int]


class Rerun(TypedDict):
    command: NotRequired[str]
    labels: NotRequired[dict[str, str]]
    timeout_sec: NotRequired[float]


class RerunResult(TypedDict):
    child: Sandbox
    comparison: NotRequired[StepPair]
    exec: Exec


class Reservation(TypedDict):
    committed: bool
    count: int
    created_at: str
    ended_at: NotRequired[str]
    expires_at: str
    hourly_usd: float
    id: str
    in_use: int
    labels: dict[str, str]
    mem_gib: float
    state: Literal["active", "expired", "cancelled"]
    vcpu: int


class RevokedKey(TypedDict):
    also_keys: list[str]
    also_shares: int
    created_at: str
    id: str
    key: NotRequired[str]
    made_by: NotRequired[str]
    name: str
    revoked_at: NotRequired[str]


class Rewind(TypedDict):
    snapshot_id: str


class Rollup(TypedDict):
    by_cause: dict[str, int]
    by_kind: NotRequired[dict[str, float]]
    by_state: dict[str, int]
    compute_seconds: float
    ended_at: NotRequired[str]
    execs: int
    label: str
    provider_faults: int
    sandboxes: int
    snapshot_bytes: int
    snapshots: int
    started_at: NotRequired[str]
    steps: int
    total_cost_usd: float
    unbilled_provider_fault_usd: float
    unbilled_seconds: float


class RotateSecret(TypedDict):
    grace_seconds: NotRequired[int]


class TerminalSize(TypedDict):
    cols: NotRequired[int]
    rows: NotRequired[int]


class RunCommand(TypedDict):
    argv: NotRequired[list[str]]
    command: NotRequired[str]
    cwd: NotRequired[str]
    env: NotRequired[dict[str, str]]
    shell: NotRequired[str]
    stdin: NotRequired[str]
    stdin_b64: NotRequired[str]
    terminal: NotRequired[TerminalSize]
    timeout_sec: NotRequired[float]
    user: NotRequired[str]


class RunDetail(TypedDict):
    cost: Cost
    run: Run
    trials: list[Trial]


class SandboxCost(TypedDict):
    boot_usd: float
    by_kind: NotRequired[dict[str, float]]
    compute_seconds: float
    next_before: NotRequired[int]
    sandbox_id: str
    steps: list[StepCost]
    steps_usd: float
    tail_usd: float
    total_cost_usd: float
    unbilled_provider_fault_usd: float
    unbilled_seconds: float


class SandboxLabels(TypedDict):
    id: str
    labels: dict[str, str]


class Series(TypedDict):
    columns: dict[str, list[float | None]]
    expired: NotRequired[bool]
    next_before: NotRequired[int]
    sandbox_id: str
    seq: list[int]
    t: list[str]


class Session(TypedDict):
    expires_at: str
    key_id: str
    org_id: str
    org_name: str
    proof: str


class SetAttribution(TypedDict):
    aliases: NotRequired[dict[str, str]]
    presets: NotRequired[list[str]]
    sources: NotRequired[list[SourceLink]]


class SetLimits(TypedDict):
    admission_wait_sec: NotRequired[int]
    budget_mode: NotRequired[Literal["hard", "warn"]]
    cap_mode: NotRequired[Literal["hard", "warn"]]
    daily_budget_usd: NotRequired[float]
    max_concurrent: NotRequired[int]
    max_gpus: NotRequired[int]
    max_mem_gib: NotRequired[float]
    max_starts_per_day: NotRequired[int]
    max_starts_per_hour: NotRequired[int]
    max_vcpu: NotRequired[int]
    monthly_budget_usd: NotRequired[float]


class SetModelKey(TypedDict):
    key: str


class SettleTrial(TypedDict):
    force: NotRequired[bool]
    kind: NotRequired[str]
    label: NotRequired[str]
    status: NotRequired[str]
    value: NotRequired[float]


class SignInLink(TypedDict):
    expires_at: str
    url: str


class SnapshotFile(TypedDict):
    content_b64: NotRequired[str]
    entries: NotRequired[list[FileEntry]]
    gid: int
    kind: Literal["regular", "directory", "symlink", "other"]
    mode: str
    modified_at: str
    name: str
    path: str
    size_bytes: int
    snapshot_id: str
    target: NotRequired[str]
    truncated: bool
    uid: int


class SnapshotPolicy(TypedDict):
    inherited: list[str]
    memory_ttl_seconds: int
    sandbox_id: str
    snapshot_bytes: int
    snapshot_policy: Literal["continuous", "per_tool", "per_exec", "manual", "off"]
    snapshot_retention: int
    snapshot_ttl_seconds: int


class SnapshotTally(TypedDict):
    count: int
    size_bytes: int


class SnapshotStats(TypedDict):
    by_kind: dict[str, SnapshotTally]
    by_tool: dict[str, SnapshotTally]
    count: int
    max_pause_ms: float
    pause_ms: float
    pending_upload: int
    pinned: int
    sandbox_id: str
    size_bytes: int
    upload_lag_seconds: float
    with_memory: int


class Span(TypedDict):
    bytes: int
    cause: NotRequired[str]
    cost_usd: float
    ended_at: NotRequired[str]
    hourly_usd: float
    kind: Literal["compute", "gpu", "suspended", "snapshots", "egress", "template", "rom", "volume", "committed"]
    reservation_id: NotRequired[str]
    resource_id: str
    sandbox_id: NotRequired[str]
    seconds: float
    slots: NotRequired[int]
    started_at: str
    unbilled_usd: NotRequired[float]
    vcpu: NotRequired[int]


class SpendSource(TypedDict):
    note: NotRequired[dict[str, Any]]
    reports: int
    sandbox_id: NotRequired[str]
    source: str
    tokens_in: int
    tokens_out: int
    total_usd: float
    updated_at: str


class Spend(TypedDict):
    budget_usd: NotRequired[float]
    held: NotRequired[list[str]]
    holds: NotRequired[list[Hold]]
    pause_at_usd: NotRequired[float]
    paused: bool
    sandbox_id: NotRequired[str]
    sources: list[SpendSource]
    tokens_in: int
    tokens_out: int
    total_usd: float
    trial: NotRequired[str]


class Stats(TypedDict):
    by_cause: dict[str, int]
    by_day: list[DayStats]
    by_kind: NotRequired[dict[str, float]]
    by_state: dict[str, int]
    compute_seconds: float
    provider_faults: int
    runs: int
    sandboxes: int
    since: str
    total_cost_usd: float
    trials: int
    unbilled_provider_fault_usd: float
    unbilled_seconds: float


class StepDiff(TypedDict):
    added: int
    changes: list[FileChange]
    deleted: int
    modified: int
    sandbox_id: str
    since: int
    truncated: bool
    unavailable: NotRequired[Literal["expired", "none"]]
    until: int


class Steps(TypedDict):
    expired: NotRequired[bool]
    items: list[Step]
    next_before: NotRequired[int]
    sandbox_id: str
    total: int


class SubmitBatch(TypedDict):
    labels: NotRequired[dict[str, str]]
    name: NotRequired[str]
    trials: list[PlannedTrial]


class SubmitGPUBatch(TypedDict):
    deadline: NotRequired[str]
    gpu_mode: NotRequired[Literal["shared", "dedicated"]]
    gpu_type: NotRequired[str]
    jobs: list[PlannedGPUJob]
    labels: NotRequired[dict[str, str]]


class TemplateManifest(TypedDict):
    binaries: list[Binary]
    declared: Declared
    directories: dict[str, str]
    files: int
    os: OS
    packages: list[Package]
    size_bytes: int
    template_id: str
    tree_digest: str
    truncated: NotRequired[bool]


class TerminalInput(TypedDict):
    data: NotRequired[str]
    data_b64: NotRequired[str]
    size: NotRequired[TerminalSize]
    token: NotRequired[str]


class TerminalTyped(TypedDict):
    accepted_bytes: int


class TimelineEntry(TypedDict):
    at: str
    event: NotRequired[Event]
    snapshot: NotRequired[Snapshot]
    step: NotRequired[Step]
    type: Literal["event", "step", "snapshot"]


class Timeline(TypedDict):
    items: list[TimelineEntry]
    sandbox_id: str
    truncated: bool


class Timeseries(TypedDict):
    peak: int
    points: list[Point]
    step_minutes: int


class Trajectory(TypedDict):
    items: list[ModelCall]
    next_after: NotRequired[int]
    sandbox_id: str
    totals: TrajectoryTotals


class TreeNode(TypedDict):
    created_at: str
    depth: int
    id: str
    parent_id: NotRequired[str]
    parent_seq: int | None
    snapshot_id: NotRequired[str]
    state: str
    steps: int


class Tree(TypedDict):
    nodes: list[TreeNode]
    root_id: str
    sandbox_id: str
    truncated: bool


class TrialAttempts(TypedDict):
    agent: NotRequired[str]
    attempt_list: list[Attempt]
    attempts: int
    cause: NotRequired[str]
    cost_usd: float
    ended_at: NotRequired[str]
    link: NotRequired[Link]
    model: NotRequired[str]
    outcome: float | None
    outcome_kind: NotRequired[str]
    outcome_label: NotRequired[str]
    pinned: bool
    run: NotRequired[str]
    run_name: NotRequired[str]
    sandbox_id: str
    sandboxes: int
    session: NotRequired[str]
    settled: bool
    source: NotRequired[str]
    source_ref: NotRequired[str]
    started_at: str
    state: Literal["creating", "running", "suspended", "failed", "terminated"]
    status: NotRequired[str]
    task: NotRequired[str]
    trial: str


class TrialCost(TypedDict):
    attempts: list[AttemptCost]
    by_kind: NotRequired[dict[str, float]]
    compute_seconds: float
    total_cost_usd: float
    trial: str
    truncated: bool
    unbilled_provider_fault_usd: float
    unbilled_seconds: float


class TrialStep(TypedDict):
    abandoned: NotRequired[bool]
    attempt: int
    before_snapshot_id: NotRequired[str]
    cause: NotRequired[str]
    checkpoint: Literal["stored", "disk_only", "expired", "none"]
    command: str
    cpu_ms: float
    duration_ms: float
    ended_at: str
    exec_id: NotRequired[str]
    exit_code: int
    files: NotRequired[FileChanges]
    flows: NotRequired[list[StepFlow]]
    kind: Literal["exec", "tool"]
    lookups: NotRequired[list[StepLookup]]
    parent_seq: int
    peak_memory_bytes: int
    process_count: int
    processes: NotRequired[list[StepProcess]]
    received_bytes: int
    sandbox_id: str
    sent_bytes: int
    seq: int
    snapshot_id: str
    started_at: str
    trajectory: NotRequired[TrajectoryTotals]


class TrialSteps(TypedDict):
    items: list[TrialStep]
    trial: str
    truncated: bool


class TrialEntry(TypedDict):
    at: str
    attempt: int
    event: NotRequired[Event]
    sandbox_id: str
    snapshot: NotRequired[Snapshot]
    step: NotRequired[Step]
    type: Literal["event", "step", "snapshot"]


class TrialTimeline(TypedDict):
    items: list[TrialEntry]
    trial: str
    truncated: bool


class TrialDetail(TypedDict):
    attempts: list[Attempt]
    cost: TrialCost
    steps: NotRequired[TrialSteps]
    timeline: TrialTimeline
    trial: Trial


class TrialNetwork(TypedDict):
    attempts: list[AttemptNetwork]
    trial: str
    truncated: bool


class Usage(TypedDict):
    as_of: str
    by_kind: NotRequired[dict[str, float]]
    compute_seconds: float
    next_offset: NotRequired[int]
    spans: list[Span]
    total_cost_usd: float
    unbilled_provider_fault_usd: float
    unbilled_seconds: float


class Violation(TypedDict):
    loc: list[Any]
    msg: str


class ValidationBody(TypedDict):
    detail: list[Violation]


class Volume(TypedDict):
    attach_generation: int
    attached_sandbox_id: str | None
    created_at: str
    flushed_at: str | None
    id: str
    kind: str
    name: str
    origin: Literal["created", "fork", "rewind", "outage"]
    size_gib: float
    source_sandbox_id: NotRequired[str]
    source_volume_id: NotRequired[str]
    used_bytes: int


class WriteFile(TypedDict):
    append: NotRequired[bool]
    content_b64: str
    final: NotRequired[bool]
    path: str
    user: NotRequired[str]
