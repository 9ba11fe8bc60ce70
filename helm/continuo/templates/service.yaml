apiVersion: v1
kind: Service
{{ include "continuo.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "continuo.selector" . | nindent 4 }}
  ports:
    # Both APIs. A proxy that is told HTTP/2 can carry either, and one that is told HTTP/1.1 breaks
    # gRPC. A second port would declare two protocols for one port of the pod.
    - name: grpc
      port: {{ .Values.service.port }}
      targetPort: grpc
      {{- if kindIs "invalid" .Values.service.appProtocol }}
      appProtocol: {{ if .Values.tls.secretName }}https{{ else }}kubernetes.io/h2c{{ end }}
      {{- else if .Values.service.appProtocol }}
      appProtocol: {{ quote .Values.service.appProtocol }}
      {{- end }}
