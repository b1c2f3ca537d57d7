apiVersion: apps/v1
kind: Deployment
metadata:
  name: streambls
spec:
  # One for each shard that needs a core, and one to stand by.
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: streambls}
  template:
    metadata:
      labels: {app: streambls}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # Else Kubernetes sets STREAMBLS_PORT and the like, which the service refuses as unknown settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: streambls}
      initContainers:
        # numba ignores a read-only cache, so the image's compiled kernels are copied to a volume.
        - name: kernels
          image: streambls
          command: [cp, -r, /opt/kernels/., /kernels]
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: kernels, mountPath: /kernels}
      containers:
        - name: streambls
          image: streambls
          args: [serve, --config=/etc/streambls/streambls.toml]
          ports:
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/streambls, readOnly: true}
            - {name: kafka, mountPath: /etc/streambls-kafka, readOnly: true}
            - {name: state, mountPath: /var/lib/streambls}
            - {name: kernels, mountPath: /opt/kernels}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: streambls}}
        - {name: kafka, secret: {secretName: streambls-kafka, defaultMode: 0440}}
        # Only a cache: a new pod rebuilds it from Kafka.
        - {name: state, emptyDir: {}}
        - {name: kernels, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
