{{- /* Makes nothing. Stops an install or an upgrade that could not work, before anything has changed. */}}
{{- $name := include "towpath.name" . }}
{{- $replicas := int .Values.replicas }}
{{- $live := include "towpath.live" . | fromJson }}

{{- if not .Values.image.repository }}
  {{- fail "Set image.repository. Build the image from deploy/Dockerfile, and push it to your registry." }}
{{- end }}

{{- /* A pod's label holds this name and eleven characters more. */}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,49}$" $name) }}
  {{- fail (printf "%q cannot name the pods. Choose a release name that begins with a letter, has no dots, and is at most 42 characters long." $name) }}
{{- end }}

{{- if eq $replicas 2 }}
  {{- fail "Two nodes survive the loss of neither. Set replicas to 3 or more, or to 1 for a trial." }}
{{- end }}

{{- if and (gt $replicas 3) (include "towpath.lacksZoneLabels" .) }}
  {{- fail "Before Kubernetes 1.35 a pod is not told its zone, so with more than three nodes a partition's replicas could share one. Set zones.podsAreLabelled if your pods do get the label topology.kubernetes.io/zone, or else turn zones.enabled off." }}
{{- end }}

{{- range list "cluster" "node-id" "data-dir" "listen" "http-listen" "peer-listen" "advertise" "advertise-http" "advertise-peer" "advertise-public" "machine" "zone" }}
  {{- if hasKey $.Values.settings . }}
    {{- fail (printf "The chart gives each node its %s. Take it out of settings." .) }}
  {{- end }}
{{- end }}

{{- with .Values.external.address }}
  {{- if not (and (contains "{id}" .) (regexMatch "^[^:/ ]+:([0-9]|\\{id\\})+$" .)) }}
    {{- fail (printf "external.address is %q. Write HOST:PORT with {id} in it, as in towpath-{id}.example.com:7400, since each node needs its own." .) }}
  {{- end }}
  {{- if gt (splitList ":" . | last | replace "{id}" (toString $replicas) | int) 65535 }}
    {{- fail (printf "external.address is %q, which gives node %d a port above 65535. Choose a shorter one." . $replicas) }}
  {{- end }}
  {{- if not (or $.Values.tls.secret $.Values.external.allowPlaintext) }}
    {{- fail "Without TLS, outside clients would send passwords in the clear. Set tls.secret, or external.allowPlaintext on a network that you trust." }}
  {{- end }}
{{- end }}

{{- if dig "metadata" "deletionTimestamp" "" $live }}
  {{- fail (printf "The StatefulSet %s is still being deleted, and would take the new pods with it. Wait until it is gone." $name) }}
{{- else if $live }}
  {{- $before := get $live.metadata.annotations "towpath/replicas" | int }}
  {{- if ne (eq $before 1) (eq $replicas 1) }}
    {{- fail (printf "replicas cannot go from %d to %d, since a cluster keeps the founders that it began with. Install another release, and restore a backup into it." $before $replicas) }}
  {{- end }}

  {{- range $id := untilStep (max $before $live.spec.replicas | add1 | int) (add1 $replicas | int) 1 }}
    {{- $claim := printf "data-%s-%d" $name $id }}
    {{- if lookup "v1" "PersistentVolumeClaim" $.Release.Namespace $claim }}
      {{- fail (printf "The volume of an earlier node %d is still there, and a removed node's data cannot be used again. If \"towpath node list\" does not show that node, run \"kubectl delete pvc --namespace %s %s\". If it does, bring it back with \"kubectl scale\"." $id $.Release.Namespace $claim) }}
    {{- end }}
  {{- end }}

  {{- /* A rolling update begins with the last pod, and does not look whether an earlier one is down. */}}
  {{- $down := "" }}
  {{- range $index := until (min $replicas $live.spec.replicas | int) }}
    {{- $podName := printf "%s-%d" $name (add1 $index) }}
    {{- $isReady := false }}
    {{- range lookup "v1" "Pod" $.Release.Namespace $podName | dig "status" "conditions" list }}
      {{- if eq .type "Ready" }}{{ $isReady = eq .status "True" }}{{ end }}
    {{- end }}
    {{- if not $isReady }}
      {{- $down = $podName }}
    {{- else if and $down (not $.Values.upgradeWhileDegraded) }}
      {{- fail (printf "%s is not ready, and an upgrade could restart %s meanwhile, which would stop the partitions that the two share. Wait or mend it, or set upgradeWhileDegraded for this upgrade." $down $podName) }}
    {{- end }}
  {{- end }}
{{- else }}
  {{- $claim := printf "data-%s-%d" $name (add1 $replicas) }}
  {{- if lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim }}
    {{- fail (printf "The volume %s is left from a release that had more than %d nodes. Install as many as that had at its end, and delete only the volumes of nodes that were removed from it." $claim $replicas) }}
  {{- end }}
{{- end }}
