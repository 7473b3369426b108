# docs/kubernetes.md explains these.

image:
  # Required. Build it from deploy/Dockerfile, and push it to your registry.
  repository: ''
  # Default: the chart's appVersion.
  tag: ''
  pullPolicy: IfNotPresent
  pullSecrets: []

# From 3 to 64, or 1 for a trial that can never grow.
replicas: 3

# Keys of a node's settings file, as "towpath serve --help" lists them. '' unsets one that the chart gives.
settings: {}

# More variables, as a container's `env` has them. Use this for a setting that is secret, such as TOWPATH_SMTP_URL.
extraEnv: []

storage:
  size: 100Gi
  # Default: the cluster's default class.
  className: ''

resources:
  requests:
    cpu: '1'
    memory: 2Gi

zones:
  # Spreads the pods evenly over zones, and tells each node its own. Turn it off if your machines have no zone label.
  enabled: true
  # Kubernetes 1.35 copies a machine's zone label to its pods. Set this if an older one has been made to.
  podsAreLabelled: false

secrets:
  # A Secret with the keys admin-password, cluster-secret and metrics-token. Default: one is made, once.
  existing: ''
  # More Secrets. Each is mounted at /etc/towpath/extra/NAME, for `settings` to name its files.
  extra: []

tls:
  # A Secret with tls.crt and tls.key. It turns TLS on.
  secret: ''
  # Whether that Secret has a ca.crt, by which the nodes, Prometheus and the chart's own check know the certificate.
  hasCa: true

# A Service for each node, for gRPC and Kafka clients outside Kubernetes.
external:
  # Where those clients reach a node, with {id} for its id, as in 'towpath-{id}.example.com:7400'. It turns this on.
  address: ''
  # With NodePort, the port of `address` is the node port, as in 'kube.example.com:3040{id}'.
  type: LoadBalancer
  # {id} stands for the node's id here too.
  annotations: {}
  sourceRanges: []
  # Allows it without TLS.
  allowPlaintext: false

# A PodMonitor and the alerts, for the Prometheus Operator.
monitoring:
  enabled: false
  # Required with it: --set-file monitoring.alerts=deploy/prometheus/alerts.yaml
  alerts: ''
  # Those by which your Prometheus selects them.
  labels: {}
  interval: 15s

# An admission policy that refuses an unchecked scale-down. It takes rights over the whole Kubernetes cluster.
scalingPolicy: true

# Allows an upgrade that could restart a pod while another is down.
upgradeWhileDegraded: false

clusterDomain: cluster.local
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ''

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  # Or each start would wait while the modes of all files are changed.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
