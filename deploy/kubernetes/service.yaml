# For Prometheus to find each pod, also while it is not ready.
apiVersion: v1
kind: Service
metadata:
  name: streambls
  labels: {app: streambls}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: streambls}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
