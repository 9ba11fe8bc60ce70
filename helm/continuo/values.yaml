# docs/operations/kubernetes.md explains these values, with examples.
# A value named *Secret is { name, key }: one key of a Secret in the release's namespace.

image:
  # Build the Dockerfile and push it where your cluster can pull it.
  repository: continuo
  # The chart's appVersion by default. A digest overrides the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The model server for runs that name no agent. Agents know it as "default".
# It also takes kind, apiVersion, entra, headers, caSecret, maxConcurrent, maxQueued, background,
# store, gateway, api and continuation. Write "off" in quotes, or YAML reads it as false.
upstream:
  baseUrl: https://api.openai.com/v1
  # On Azure, a deployment.
  model: ""
  apiKeySecret:
    name: ""
    key: api-key
  # The key itself, instead. Helm keeps it in the release's history.
  apiKey: ""

# More upstreams by name, each like the one above.
extraUpstreams: {}

# Agents by name, each with any of upstream, model, instructions, options, optionsSecret, background,
# maxConcurrent, fallbacks, mcpServers and maxRounds.
agents: {}

# MCP servers by name. Each has a url, with any of headers and caSecret, or a command, with env.
# Either takes tools, approval, timeout and maxResultSize. A value in headers or env is text or
# { name, key }. A command needs an image of your own, with its program and /bin/sh.
mcpServers: {}

# Webhooks by name, each with a url and a secret, which is { name, key }, and any of tenants, agents,
# events and caSecret.
webhooks: {}

# Tenants by name, each with any of keySecret, agents, allowOverrides, maxConcurrent and upstreamIds.
# One without a keySecret gets a generated key. `default: null` removes the first.
# Argo CD and `helm template` cannot read a generated key back, so give them a keySecret.
tenants:
  default: {}

# Operators by name, such as `admin: {}`. Their keys read and cancel every tenant's runs, and start
# none. Each takes a keySecret or gets a generated key, as a tenant does.
operators: {}

# The web console, at /console on the Service's port. It always asks for a tenant's or an operator's
# key, so a release without tenants needs an operator to use it.
console:
  enabled: true

# Lets the service run with neither tenants nor client certificates.
allowUnauthenticated: false

# Without tenants, the Responses API and the console answer only to IP addresses, localhost, the
# Service's names, the routes' hostnames, and these. `*.example.com` covers every name below it.
allowedHosts: []

# The origins whose web pages may call the Responses API, such as https://chat.example.com.
allowedOrigins: []

# Flags of `continuo serve`, in camel case: log, logFormat, retention, sessionRetention, runTimeout,
# heartbeat, lease, createRetry, silence, lostAfter, hangUpGrace, maxRunSize, maxEventSize and minFreeSpace.
settings: {}

# How long a stopping pod waits for runs that another could neither re-attach to nor continue.
# The pod's grace period follows from it.
drainSeconds: 300

# Naming a urlSecret selects PostgreSQL, and with it several replicas and rolling updates.
postgres:
  urlSecret:
    name: ""
    key: url
  # The authority that signed the server's certificate, for sslmode=verify-full.
  caSecret:
    name: ""
    key: ca.crt

# The volume of the embedded store. PostgreSQL needs none.
persistence:
  size: 10Gi
  # The cluster's default if null.
  storageClass: null
  accessMode: ReadWriteOnce
  existingClaim: ""

# 1 on a volume, where it cannot be more, and 2 on PostgreSQL.
replicas: null

# Stops the service, and runs an idle pod with its store, to export and import in.
maintenance: false

# PostgreSQL only. As set, a pod stops only once its replacement is ready to take its runs.
rollingUpdate:
  maxSurge: 1
  maxUnavailable: 0

# PostgreSQL only.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  cpuUtilization: 70

# PostgreSQL only. On a volume, a budget would keep the pod's node from ever draining.
disruptionBudget:
  enabled: true
  maxUnavailable: 1

service:
  type: ClusterIP
  # For gRPC, the Responses API and the console.
  port: 50051
  # If null, kubernetes.io/h2c, or https with TLS. "" declares none, which Linkerd needs to let
  # HTTP/1.1 callers through.
  appProtocol: null
  annotations: {}

# "[::]" in an IPv6 or dual-stack cluster.
listenHost: 0.0.0.0

tls:
  # A kubernetes.io/tls Secret. Naming one turns TLS on.
  secretName: ""
  # Naming one admits only callers with a certificate from these authorities.
  clientCaSecret:
    name: ""
    key: ca.crt

azureWorkloadIdentity:
  # Setting this turns it on. A service account of your own needs its annotations from you.
  clientId: ""
  # The cluster's by default.
  tenantId: ""

# A Gateway API route for the Responses API, at /v1 and /openai.
httpRoute:
  enabled: false
  parentRefs: []
  hostnames: []
  annotations: {}
  # The limit on a whole call, which lasts as long as its run. 0s is none, and "" leaves the field
  # out, for a gateway that does not support it.
  timeout: 0s
  # Carries gRPC too, in place of a grpcRoute, so that both APIs can have one host name.
  grpc: false
  # Carries /console too.
  console: false

# One for gRPC. On one listener, its hostnames must differ from those of httpRoute.
grpcRoute:
  enabled: false
  parentRefs: []
  hostnames: []
  annotations: {}

networkPolicy:
  enabled: false
  # The peers that may call the API, and those that may scrape. By default, the namespace's pods.
  apiFrom:
    - podSelector: {}
  metricsFrom:
    - podSelector: {}
  # With any rules here, the pods reach only what the rules allow, and DNS. So the rules must cover
  # the upstreams, PostgreSQL, the MCP servers, the webhooks and whatever the sidecars call.
  egress: []

metrics:
  enabled: false
  # These two need the Prometheus operator. Its selectors decide which labels they need.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

tracing:
  # An OTLP collector's gRPC address, such as http://collector.monitoring:4317.
  endpoint: ""

# The pods of `helm test`.
test:
  # HOST:PORT. By default the Service, as NAME.NAMESPACE.svc, which a certificate must then name.
  address: ""
  # The key of tls.secretName that holds the authority to trust. If empty, the public ones are.
  caKey: ca.crt
  # A kubernetes.io/tls Secret, if the service asks for client certificates.
  clientSecretName: ""

resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 2Gi

probes:
  startup:
    periodSeconds: 1
    timeoutSeconds: 3
    failureThreshold: 60
  readiness:
    periodSeconds: 2
    timeoutSeconds: 3
    failureThreshold: 2
  # Patient, since a restart ends the runs that cannot be re-attached.
  liveness:
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 6

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

serviceAccount:
  create: true
  # The release's full name by default.
  name: ""
  annotations: {}

fullnameOverride: ""
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# PostgreSQL only. If empty, replicas prefer different nodes and zones.
topologySpreadConstraints: []
# Containers that run beside the service, such as MCP servers. securityContext is their default too.
sidecars: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
