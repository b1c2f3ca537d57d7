apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streambls
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: streambls}
