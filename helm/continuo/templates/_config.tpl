{{/*
The contents of /etc/continuo, as JSON: `toml` is the configuration file, and `secrets` maps each
path beside it to a Secret's name and key. They are made together so that they cannot disagree.
Secrets are files rather than variables because the service sees a file change.
*/}}
{{- define "continuo.config" -}}
{{- $secrets := dict -}}
{{- $config := dict "upstreams" dict -}}

{{- range $name, $values := include "continuo.upstreams" . | fromJson -}}
  {{- $upstream := dict -}}
  {{- $folder := printf "upstream-%s" $name -}}
  {{- include "continuo.copyEndpoint" (list $secrets $folder $upstream (omit $values "apiKey" "apiKeySecret" "entra")) -}}
  {{- $key := $values.apiKeySecret | default dict -}}
  {{- if $values.apiKey -}}
    {{- $key = dict "name" (printf "%s-upstreams" (include "continuo.fullname" $)) "key" $folder -}}
  {{- end -}}
  {{- if $key.name -}}
    {{- $_ := set $upstream "api_key" (dict "file" (include "continuo.mount" (list $secrets $folder "api-key" $key))) -}}
  {{- end -}}
  {{- with $values.entra -}}
    {{- $entra := dict -}}
    {{- include "continuo.copy" (list $entra (omit . "clientSecret")) -}}
    {{- with .clientSecret -}}
      {{- $_ := set $entra "client_secret" (dict "file" (include "continuo.mount" (list $secrets $folder "client-secret" .))) -}}
    {{- end -}}
    {{- $_ := set $upstream "entra" $entra -}}
  {{- end -}}
  {{- $_ := set $config.upstreams $name $upstream -}}
{{- end -}}

{{- range $name, $values := .Values.mcpServers -}}
  {{- $server := dict -}}
  {{- include "continuo.copyEndpoint" (list $secrets (printf "mcp-%s" $name) $server $values) -}}
  {{- $_ := set $config "mcp_servers" (set ($config.mcp_servers | default dict) $name $server) -}}
{{- end -}}

{{- range $name, $values := .Values.webhooks -}}
  {{- $folder := printf "webhook-%s" $name -}}
  {{- $webhook := dict "secret" (dict "file" (include "continuo.mount" (list $secrets $folder "secret" $values.secret))) -}}
  {{- include "continuo.copyEndpoint" (list $secrets $folder $webhook (omit $values "secret")) -}}
  {{- $_ := set $config "webhooks" (set ($config.webhooks | default dict) $name $webhook) -}}
{{- end -}}

{{- range $name, $values := .Values.agents -}}
  {{- $agent := dict -}}
  {{- include "continuo.copy" (list $agent (omit $values "options" "optionsSecret")) -}}
  {{- with $values.options -}}
    {{- /* As JSON, since TOML has no null and would show Helm's numbers as fractions. */ -}}
    {{- $_ := set $agent "options" (ternary . (toJson .) (kindIs "string" .)) -}}
  {{- end -}}
  {{- with $values.optionsSecret -}}
    {{- $_ := set $agent "options_file" (include "continuo.mount" (list $secrets (printf "agent-%s" $name) "options.json" .)) -}}
  {{- end -}}
  {{- $_ := set $config "agents" (set ($config.agents | default dict) $name $agent) -}}
{{- end -}}

{{- range $section, $role := dict "tenants" "tenant" "operators" "operator" -}}
  {{- range $name, $values := get $.Values $section | default dict -}}
    {{- $key := include "continuo.keySecret" (list $ $section $name) | fromYaml -}}
    {{- $holder := dict "keys" (list (dict "file" (include "continuo.mount" (list $secrets (printf "%s-%s" $role $name) "api-key" $key)))) -}}
    {{- include "continuo.copy" (list $holder (omit $values "keySecret")) -}}
    {{- $_ := set $config $section (set (get $config $section | default dict) $name $holder) -}}
  {{- end -}}
{{- end -}}

{{- with .Values.tls.secretName -}}
  {{- $_ := include "continuo.mount" (list $secrets "tls" "tls.crt" (dict "name" .)) -}}
  {{- $_ := include "continuo.mount" (list $secrets "tls" "tls.key" (dict "name" .)) -}}
{{- end -}}
{{- if .Values.tls.clientCaSecret.name -}}
  {{- $_ := include "continuo.mount" (list $secrets "tls" "ca.crt" .Values.tls.clientCaSecret) -}}
{{- end -}}
{{- if .Values.postgres.caSecret.name -}}
  {{- $_ := include "continuo.mount" (list $secrets "postgres" "ca.crt" .Values.postgres.caSecret) -}}
{{- end -}}

{{- dict "toml" (toToml $config) "secrets" $secrets | toJson -}}
{{- end -}}

{{/* (list TABLE VALUES): copies the values that are set into the table, under the file's names. */}}
{{- define "continuo.copy" -}}
{{- $table := first . -}}
{{- range $key, $value := last . -}}
  {{- if ne (toString $value) "" -}}
    {{- $_ := set $table (snakecase $key) (ternary (int64 $value) $value (kindIs "float64" $value)) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
(list SECRETS FOLDER TABLE VALUES): like continuo.copy, for something that the service calls.
Its caSecret, and the Secrets among its headers and env, become files in the folder.
*/}}
{{- define "continuo.copyEndpoint" -}}
{{- $secrets := first . -}}
{{- $folder := index . 1 -}}
{{- $table := index . 2 -}}
{{- $values := last . -}}
{{- include "continuo.copy" (list $table (omit $values "caSecret" "headers" "env")) -}}
{{- with $values.caSecret -}}
  {{- $_ := set $table "ca_file" (include "continuo.mount" (list $secrets $folder "ca.crt" .)) -}}
{{- end -}}
{{- range $field, $entries := pick $values "headers" "env" -}}
  {{- range $name, $value := $entries -}}
    {{- if kindIs "map" $value -}}
      {{- $value = dict "file" (include "continuo.mount" (list $secrets (printf "%s/%s" $folder $field) $name $value)) -}}
    {{- end -}}
    {{- $_ := set $table $field (set (get $table $field | default dict) $name $value) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* (list SECRETS FOLDER FILE SECRET): adds a file and prints its path. The key defaults to FILE. */}}
{{- define "continuo.mount" -}}
{{- $file := index . 2 -}}
{{- $path := printf "%s/%s" (index . 1) $file -}}
{{- $_ := set (first .) $path (dict "name" (last .).name "key" ((last .).key | default $file)) -}}
{{- $path -}}
{{- end -}}

{{/* The sources of a projected volume, from a map of paths to Secrets. */}}
{{- define "continuo.secretSources" -}}
{{- range $path, $secret := . }}
- secret:
    name: {{ $secret.name | quote }}
    items:
      - key: {{ $secret.key | quote }}
        path: {{ $path | quote }}
{{- end }}
{{- end -}}
