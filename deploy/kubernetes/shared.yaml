apiVersion: v1
kind: Namespace
metadata:
  name: sidecart
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# The model store. It needs a storage class that many nodes can mount.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: model
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
