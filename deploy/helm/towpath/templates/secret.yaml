{{- if not .Values.secrets.existing }}
{{- $name := include "towpath.name" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "towpath.labels" . | nindent 4 }}
  annotations:
    # As the volumes are.
    helm.sh/resource-policy: keep
# "helm template" cannot look it up, and makes up new values each time. Those must not reach a running cluster.
immutable: true
data:
  {{- range list "admin-password" "cluster-secret" "metrics-token" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
