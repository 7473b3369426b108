apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "towpath.name" . }}
  labels: {{- include "towpath.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "towpath.selector" . | nindent 6 }}
