{{- /* Mistakes that span several values. Each would otherwise be ignored, or show as a crashing pod. */ -}}

{{- $upstreams := include "continuo.upstreams" . | fromJson -}}
{{- if hasKey (.Values.extraUpstreams | default dict) "default" -}}
  {{- fail "extraUpstreams.default: that name belongs to `upstream`" -}}
{{- end -}}
{{- range $name, $upstream := $upstreams -}}
  {{- $at := ternary "upstream" (printf "extraUpstreams.%s" $name) (eq $name "default") -}}
  {{- $credentials := compact (list .apiKey (.apiKeySecret).name .entra) -}}
  {{- if gt (len $credentials) 1 -}}
    {{- fail (printf "%s: set only one of apiKey, apiKeySecret and entra" $at) -}}
  {{- end -}}
  {{- if and (not $credentials) (hasPrefix "https://api.openai.com/" (printf "%s/" .baseUrl)) -}}
    {{- fail (printf "OpenAI needs a key: set %s.apiKeySecret.name or %s.apiKey, or point %s.baseUrl at another server" $at $at $at) -}}
  {{- end -}}
{{- end -}}

{{- range $name, $agent := .Values.agents -}}
  {{- if not (hasKey $upstreams (.upstream | default "default")) -}}
    {{- fail (printf "agents.%s.upstream: %s is not in extraUpstreams" $name .upstream) -}}
  {{- end -}}
  {{- range .mcpServers -}}
    {{- if not (hasKey ($.Values.mcpServers | default dict) .) -}}
      {{- fail (printf "agents.%s.mcpServers: %s is not in mcpServers" $name .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- range $name, $server := .Values.mcpServers -}}
  {{- if eq (empty .command) (empty .url) -}}
    {{- fail (printf "mcpServers.%s: set exactly one of command and url" $name) -}}
  {{- end -}}
  {{- if and .url .env -}}
    {{- fail (printf "mcpServers.%s: env goes with command, not with url" $name) -}}
  {{- end -}}
  {{- if and .command (or .headers .caSecret) -}}
    {{- fail (printf "mcpServers.%s: headers and caSecret go with url, not with command" $name) -}}
  {{- end -}}
  {{- range $field, $entries := pick $server "headers" "env" -}}
    {{- range $key, $value := $entries -}}
      {{- /* The service refuses these too, but only once they are in a ConfigMap. */ -}}
      {{- $words := lower $key | replace "author_" "" -}}
      {{- if and (kindIs "string" $value) (regexMatch "auth|cookie|key|password|secret|token" $words) -}}
        {{- fail (printf "mcpServers.%s.%s.%s: the name suggests a secret, so give a Secret's { name, key }" $name $field $key) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- range $name, $webhook := .Values.webhooks -}}
  {{- range $field, $names := pick $webhook "agents" "tenants" -}}
    {{- range $names -}}
      {{- if not (hasKey (get $.Values $field | default dict) .) -}}
        {{- fail (printf "webhooks.%s.%s: %s is not in %s" $name $field . $field) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- range $name, $tenant := .Values.tenants -}}
  {{- range .agents -}}
    {{- if not (hasKey ($.Values.agents | default dict) .) -}}
      {{- fail (printf "tenants.%s.agents: %s is not in agents" $name .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- $holderBySecret := dict -}}
{{- range $section := list "tenants" "operators" -}}
  {{- range $name, $holder := get $.Values $section | default dict -}}
    {{- $at := printf "%s.%s" $section $name -}}
    {{- if not (or .keySecret (regexMatch "^[-a-z0-9]*[a-z0-9]$" $name)) -}}
      {{- fail (printf "%s: this name becomes part of a generated Secret's; use only a-z, 0-9 and `-`, or set keySecret" $at) -}}
    {{- end -}}
    {{- $secret := include "continuo.keySecret" (list $ $section $name) -}}
    {{- with get $holderBySecret $secret -}}
      {{- fail (printf "%s: %s has the same keySecret, and a key can have only one holder" $at .) -}}
    {{- end -}}
    {{- $_ := set $holderBySecret $secret $at -}}
  {{- end -}}
{{- end -}}

{{- if not (or .Values.tenants .Values.tls.clientCaSecret.name .Values.allowUnauthenticated) -}}
  {{- fail "any pod could read every run and spend on the upstream's key: name a tenant, or set tls.clientCaSecret or allowUnauthenticated" -}}
{{- end -}}
{{- if and .Values.tenants .Values.allowUnauthenticated -}}
  {{- fail "allowUnauthenticated has no effect while there are tenants; remove the first with tenants.default=null" -}}
{{- end -}}
{{- if and .Values.tls.clientCaSecret.name (not .Values.tls.secretName) -}}
  {{- fail "tls.clientCaSecret needs tls.secretName" -}}
{{- end -}}
{{- if and .Values.postgres.caSecret.name (not (include "continuo.postgres" .)) -}}
  {{- fail "postgres.caSecret needs postgres.urlSecret" -}}
{{- end -}}
{{- if and .Values.metrics.serviceMonitor.enabled (not .Values.metrics.enabled) -}}
  {{- fail "metrics.serviceMonitor needs metrics.enabled" -}}
{{- end -}}
{{- if and .Values.grpcRoute.enabled (not .Values.grpcRoute.parentRefs) -}}
  {{- fail "grpcRoute needs parentRefs, which name its Gateway" -}}
{{- end -}}
{{- if (.Values.httpRoute).enabled -}}
  {{- $http := .Values.httpRoute -}}
  {{- if not $http.parentRefs -}}
    {{- fail "httpRoute needs parentRefs, which name its Gateway" -}}
  {{- end -}}
  {{- if not (or .Values.tenants $http.hostnames .Values.allowedHosts) -}}
    {{- fail "a service without tenants answers only to names that it knows: set httpRoute.hostnames or allowedHosts" -}}
  {{- end -}}
  {{- if and $http.console (not (include "continuo.hasConsole" .)) -}}
    {{- fail "httpRoute.console needs console.enabled" -}}
  {{- end -}}
  {{- if and $http.console (not (or .Values.tenants .Values.operators)) -}}
    {{- fail "httpRoute.console: nobody could sign in without a key; name an operator" -}}
  {{- end -}}
  {{- if and .Values.grpcRoute.enabled (include "continuo.routesCollide" .) -}}
    {{- fail "a gateway may accept only one of an httpRoute and a grpcRoute that share a listener and a host name: give them different hostnames, or replace grpcRoute with httpRoute.grpc=true" -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.autoscaling.enabled (not (or (.Values.resources.requests).cpu (.Values.resources.limits).cpu)) -}}
  {{- fail "autoscaling needs resources.requests.cpu, of which cpuUtilization is a share" -}}
{{- end -}}
