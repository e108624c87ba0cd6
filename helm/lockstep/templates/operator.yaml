{{- $template := deepCopy .Values.runs.podTemplate }}
{{- with .Values.imagePullSecrets }}
{{- $template = merge $template (dict "spec" (dict "imagePullSecrets" .)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lockstep.metadata" (list . "operator") | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "lockstep.labels" (list . "operator") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "lockstep.labels" (list . "operator") | nindent 8 }}
      annotations: {kubectl.kubernetes.io/default-container: operator}
    spec:
      serviceAccountName: {{ include "lockstep.name" . }}-operator
      {{- include "lockstep.podSettings" (list . .Values.operator 65532) | nindent 6 }}
      {{- if include "lockstep.bundled" . }}
      initContainers:
        - name: database-secret
          image: {{ include "lockstep.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/local/bin/lockstep-operator]
          args:
            - --make-database-secret={{ include "lockstep.databaseSecret" . }}
            - --namespace=$(NAMESPACE)
            - --database-host={{ include "lockstep.name" . }}-postgres.$(NAMESPACE).svc
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          {{- include "lockstep.containerSettings" .Values.operator | nindent 10 }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "lockstep.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/local/bin/lockstep-operator]
          args:
            - --image={{ include "lockstep.image" . }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            - --volume-size={{ .Values.runs.volume.size }}
            - --access-mode={{ .Values.runs.volume.accessMode }}
            {{- with .Values.runs.volume.storageClassName }}
            - --storage-class={{ . }}
            {{- end }}
            {{- with .Values.operator.watchNamespace }}
            - --namespace={{ . }}
            {{- end }}
            {{- with $template }}
            - {{ printf "--pod-template=%s" (toJson .) | replace "$" "$$" | quote }}
            {{- end }}
          env:
            - name: LOCKSTEP_DATABASE_URL
              valueFrom: {secretKeyRef: {name: {{ include "lockstep.databaseSecret" . | quote }}, key: url}}
          {{- include "lockstep.containerSettings" .Values.operator | nindent 10 }}
