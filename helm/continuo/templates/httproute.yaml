{{- if (.Values.httpRoute).enabled }}
{{- $route := .Values.httpRoute }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
{{ include "continuo.metadata" (dict "root" . "annotations" $route.annotations) }}
spec:
  parentRefs: {{- toYaml $route.parentRefs | nindent 4 }}
  {{- with $route.hostnames }}
  hostnames: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    # Health and reflection ask for no key, so they stay inside the cluster.
    - matches:
        - path: { type: PathPrefix, value: /v1 }
        - path: { type: PathPrefix, value: /openai }
        {{- if $route.grpc }}
        - path: { type: PathPrefix, value: /continuo.v1.RunService }
        {{- end }}
        {{- if $route.console }}
        - path: { type: PathPrefix, value: /console }
        {{- end }}
      {{- with dig "timeout" "0s" $route }}
      timeouts:
        request: {{ . }}
      {{- end }}
      backendRefs:
        - name: {{ include "continuo.fullname" . }}
          port: {{ .Values.service.port }}
{{- end }}
