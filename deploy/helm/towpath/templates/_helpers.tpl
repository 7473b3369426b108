{{- define "towpath.name" -}}
{{ contains "towpath" .Release.Name | ternary .Release.Name (printf "%s-towpath" .Release.Name) }}
{{- end }}

{{/* Unique in the Kubernetes cluster. */}}
{{- define "towpath.qualifiedName" -}}
{{ include "towpath.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{/* A pod's name in DNS is its own, a dot, and this. */}}
{{- define "towpath.domain" -}}
{{ include "towpath.name" . }}-nodes.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "towpath.serviceHost" -}}
{{ include "towpath.qualifiedName" . }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "towpath.scheme" -}}
{{ if .Values.tls.secret }}https{{ else }}http{{ end }}
{{- end }}

{{- define "towpath.secretName" -}}
{{ .Values.secrets.existing | default (include "towpath.name" .) }}
{{- end }}

{{- define "towpath.selector" -}}
app.kubernetes.io/name: towpath
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: node
{{- end }}

{{- define "towpath.labels" -}}
app.kubernetes.io/name: towpath
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Not empty if the pods are spread over zones, but are not told theirs. */}}
{{- define "towpath.lacksZoneLabels" -}}
{{- if and .Values.zones.enabled (not .Values.zones.podsAreLabelled) (semverCompare "<1.35.0-0" .Capabilities.KubeVersion.Version) }}true{{ end }}
{{- end }}

{{/* The StatefulSet as it runs, in JSON. Empty at the first install, and for "helm template". */}}
{{- define "towpath.live" -}}
{{ lookup "apps/v1" "StatefulSet" .Release.Namespace (include "towpath.name" .) | toJson }}
{{- end }}

{{/* If this upgrade takes pods away, the generation of the StatefulSet that has them. */}}
{{- define "towpath.shrinkingGeneration" -}}
{{- $live := include "towpath.live" . | fromJson }}
{{- if and $live (gt (int $live.spec.replicas) (int .Values.replicas)) }}{{ int $live.metadata.generation }}{{ end }}
{{- end }}

{{/* The settings file, which is the same for every node. The founders are nodes 1 to 3, however many there are. */}}
{{- define "towpath.settings" -}}
{{- $founders := list }}
{{- range $index := until (min 3 .Values.replicas | int) }}
  {{- $id := add1 $index }}
  {{- $founders = append $founders (printf "%d=%s-%d.%s:7402" $id (include "towpath.name" $) $id (include "towpath.domain" $)) }}
{{- end }}
{{- $settings := dict "cluster" $founders "join-founders" (gt (len $founders) 1) "distrust-unclean-stop" true }}
{{- range list "admin-password" "cluster-secret" "metrics-token" }}
  {{- $_ := set $settings (printf "%s-file" .) (printf "/etc/towpath/secrets/%s" .) }}
{{- end }}
{{- if .Values.tls.secret }}
  {{- $_ := set $settings "tls-cert" "/etc/towpath/tls/tls.crt" }}
  {{- $_ := set $settings "tls-key" "/etc/towpath/tls/tls.key" }}
  {{- if .Values.tls.hasCa }}{{ $_ := set $settings "tls-ca" "/etc/towpath/tls/ca.crt" }}{{ end }}
{{- end }}
{{- if .Values.external.address }}{{ $_ := set $settings "public-listen" "0.0.0.0:7403" }}{{ end }}
{{- range $key, $value := .Values.settings }}
  {{- if or (kindIs "invalid" $value) (eq (toString $value) "") }}{{ $_ := unset $settings $key }}{{ else }}{{ $_ := set $settings $key $value }}{{ end }}
{{- end }}
{{- toYaml $settings }}
{{- end }}

{{/* Takes the root, the host to ask, and then a question of deploy/cluster-check.js. */}}
{{- define "towpath.checkCommand" -}}
{{- $root := first . }}
{{- $url := printf "%s://%s:7401" (include "towpath.scheme" $root) (index . 1) }}
{{- $passwordFile := get (include "towpath.settings" $root | fromYaml) "admin-password-file" }}
{{- concat (list "node" "/opt/towpath/deploy/cluster-check.js" $url $passwordFile) (slice . 2) | toJson }}
{{- end }}

{{/* What the nodes' pods share with the pod that checks a scale-down. */}}
{{- define "towpath.pod" -}}
automountServiceAccountToken: false
# Kubernetes would set TOWPATH_* variables for each Service, and a node would take them for settings.
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "towpath.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* The Secrets to mount, in JSON, by their folders under /etc/towpath. */}}
{{- define "towpath.secrets" -}}
{{- $secrets := dict "secrets" (include "towpath.secretName" .) }}
{{- with .Values.tls.secret }}{{ $_ := set $secrets "tls" . }}{{ end }}
{{- range .Values.secrets.extra }}{{ $_ := set $secrets (printf "extra/%s" .) . }}{{ end }}
{{- toJson $secrets }}
{{- end }}

{{/* A volume's name is shorter than a Secret's may be, and has no dots. */}}
{{- define "towpath.secretMounts" -}}
{{- range $folder, $_ := include "towpath.secrets" . | fromJson }}
- name: secret-{{ adler32sum $folder }}
  mountPath: /etc/towpath/{{ $folder }}
  readOnly: true
{{- end }}
{{- end }}

{{- define "towpath.secretVolumes" -}}
{{- range $folder, $name := include "towpath.secrets" . | fromJson }}
- name: secret-{{ adler32sum $folder }}
  secret:
    secretName: {{ quote $name }}
    defaultMode: 0440
{{- end }}
{{- end }}
