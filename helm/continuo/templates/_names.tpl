{{/* Short enough for the suffixes that this chart and a StatefulSet's revision label add. */}}
{{- define "continuo.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-continuo" .Release.Name) (contains "continuo" .Release.Name) -}}
{{- $name = .Values.fullnameOverride | default $name | replace "." "-" -}}
{{- if gt (len $name) 52 -}}
{{- $name = printf "%s-%s" (trunc 43 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "continuo.releaseLabels" -}}
app.kubernetes.io/name: continuo
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "continuo.selector" -}}
{{ include "continuo.releaseLabels" . }}
app.kubernetes.io/component: server
{{- end -}}

{{/* An object's metadata. Takes `root`, and any of `name`, `suffix`, `labels` and `annotations`. */}}
{{- define "continuo.metadata" -}}
{{- $labels := include "continuo.releaseLabels" .root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" .root.Chart.AppVersion -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" .root.Release.Service -}}
{{- $_ := set $labels "helm.sh/chart" (printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_") -}}
metadata:
  name: {{ .name | default (include "continuo.fullname" .root) }}{{ with .suffix }}-{{ . }}{{ end }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- merge $labels (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{- define "continuo.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end -}}

{{- define "continuo.serviceAccountName" -}}
{{- with .Values.serviceAccount -}}
{{ .name | default (ternary (include "continuo.fullname" $) "default" .create) }}
{{- end -}}
{{- end -}}

{{- define "continuo.claimName" -}}
{{ .Values.persistence.existingClaim | default (printf "%s-data" (include "continuo.fullname" .)) }}
{{- end -}}

{{/* Not empty when the store is PostgreSQL. */}}
{{- define "continuo.postgres" -}}
{{ .Values.postgres.urlSecret.name }}
{{- end -}}

{{- define "continuo.workloadKind" -}}
{{ if include "continuo.postgres" . }}Deployment{{ else }}StatefulSet{{ end }}
{{- end -}}

{{- define "continuo.replicas" -}}
{{- if .Values.maintenance }}0
{{- else if not (kindIs "invalid" .Values.replicas) }}{{ .Values.replicas }}
{{- else if include "continuo.postgres" . }}2
{{- else }}1
{{- end -}}
{{- end -}}

{{- define "continuo.address" -}}
{{ include "continuo.fullname" . }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port | int }}
{{- end -}}

{{/* The Responses API's base URL, under a name that the certificate has if there is one. */}}
{{- define "continuo.baseUrl" -}}
{{ if .Values.tls.secretName }}https{{ else }}http{{ end }}://{{ .Values.test.address | default (include "continuo.address" .) }}/v1
{{- end -}}

{{/* Every name by which HTTP callers may know the service, separated by commas. */}}
{{- define "continuo.allowedHosts" -}}
{{- $name := include "continuo.fullname" . -}}
{{- $hosts := list $name -}}
{{- range list "" ".svc" ".svc.cluster.local" -}}
  {{- $hosts = append $hosts (printf "%s.%s%s" $name $.Release.Namespace .) -}}
{{- end -}}
{{- range compact (list .Values.httpRoute .Values.grpcRoute) -}}
  {{- if and .enabled .hostnames }}{{ $hosts = concat $hosts .hostnames }}{{ end -}}
{{- end -}}
{{- /* Nothing for an IPv6 address, which needs no entry. */ -}}
{{- $hosts = append $hosts (regexFind "^[-\\w.]+" (.Values.test.address | default "")) -}}
{{- concat $hosts (.Values.allowedHosts | default list) | compact | uniq | join "," -}}
{{- end -}}

{{/*
(list ROOT SECTION NAME): where the keys of one of the `tenants` or `operators` are, as YAML with
`name` and `key`.
*/}}
{{- define "continuo.keySecret" -}}
{{- $root := first . -}}
{{- $section := index . 1 -}}
{{- $name := last . -}}
{{- $given := (index $root.Values $section $name).keySecret | default dict -}}
{{- /* Not key-operator, which a tenant's name could spell too. */ -}}
{{- $infix := get (dict "tenants" "key" "operators" "operator-key") $section -}}
name: {{ $given.name | default (printf "%s-%s-%s" (include "continuo.fullname" $root) $infix $name) | quote }}
key: {{ $given.key | default "api-key" | quote }}
{{- end -}}

{{/* Takes what continuo.keySecret does, and prints a command that prints those keys. */}}
{{- define "continuo.printKeyCommand" -}}
{{- $secret := include "continuo.keySecret" . | fromYaml -}}
kubectl -n {{ (first .).Release.Namespace }} get secret {{ $secret.name }} -o jsonpath='{.data.{{ $secret.key | replace "." "\\." }}}' | base64 -d
{{- end -}}

{{/* Not empty unless the console is off. Values reused from an older chart have no `console`. */}}
{{- define "continuo.hasConsole" -}}
{{- if dig "enabled" true (.Values.console | default dict) }}true{{ end -}}
{{- end -}}

{{/* The tenant that the notes and the test act as; empty if there is none. */}}
{{- define "continuo.firstTenant" -}}
{{- $tenants := .Values.tenants | default dict -}}
{{- if hasKey $tenants "default" }}default{{ else if $tenants }}{{ keys $tenants | sortAlpha | first }}{{ end -}}
{{- end -}}

{{/* Every upstream by name, as JSON. */}}
{{- define "continuo.upstreams" -}}
{{ merge (dict "default" .Values.upstream) (.Values.extraUpstreams | default dict) | toJson }}
{{- end -}}
