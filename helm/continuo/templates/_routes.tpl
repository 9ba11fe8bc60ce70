{{/* Not empty when the two routes name the same parent, and some host name matches both. */}}
{{- define "continuo.routesCollide" -}}
{{- $defaults := dict "group" "gateway.networking.k8s.io" "kind" "Gateway" "namespace" .Release.Namespace -}}
{{- $isParentShared := false -}}
{{- range $http := .Values.httpRoute.parentRefs -}}
  {{- range $grpc := $.Values.grpcRoute.parentRefs -}}
    {{- if deepEqual (merge dict $http $defaults) (merge dict $grpc $defaults) -}}
      {{- $isParentShared = true -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if $isParentShared -}}
  {{- /* A route with no host names takes all of its listener's. */ -}}
  {{- range $http := .Values.httpRoute.hostnames | default (list "*") -}}
    {{- range $grpc := $.Values.grpcRoute.hostnames | default (list "*") -}}
      {{- include "continuo.hostMatches" (list $http $grpc) -}}
      {{- include "continuo.hostMatches" (list $grpc $http) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* (list PATTERN NAME): not empty if the pattern, which may begin with `*`, covers the name. */}}
{{- define "continuo.hostMatches" -}}
{{- $pattern := first . -}}
{{- if or (eq $pattern (last .)) (and (hasPrefix "*" $pattern) (hasSuffix (trimPrefix "*" $pattern) (last .))) -}}
true
{{- end -}}
{{- end -}}
