apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
spec:
  # No replicas: scaling.yaml sets them.
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete} # An idle volume would keep shoppers who are erased later.
  serviceName: worker
  selector:
    matchLabels: {app.kubernetes.io/name: sidecart, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sidecart, app.kubernetes.io/component: worker}
    spec:
      containers:
        - name: sidecart
          args: [worker]
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: model, mountPath: /model, readOnly: true}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
# Names the pods, and lets Prometheus find each one.
apiVersion: v1
kind: Service
metadata:
  name: worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: sidecart, app.kubernetes.io/component: worker}
  ports:
    - {name: metrics, port: 9400}
