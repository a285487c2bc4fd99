apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: learner
spec:
  replicas: 1
  serviceName: learner
  selector:
    matchLabels: {app.kubernetes.io/name: sidecart, app.kubernetes.io/component: learner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sidecart, app.kubernetes.io/component: learner}
    spec:
      containers:
        - name: sidecart
          args: [learner]
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi}
          volumeMounts:
            - {name: model, mountPath: /model}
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
  name: learner
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: sidecart, app.kubernetes.io/component: learner}
  ports:
    - {name: metrics, port: 9400}
