apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gateway
spec:
  replicas: 2
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  serviceName: gateway
  selector:
    matchLabels: {app.kubernetes.io/name: sidecart, app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sidecart, app.kubernetes.io/component: gateway}
    spec:
      containers:
        - name: sidecart
          args: [gateway, --host, 0.0.0.0]
          env:
            - name: SIDECART_GATEWAY_KEY
              valueFrom:
                secretKeyRef: {name: gateway, key: key}
          ports:
            - {name: http, containerPort: 8080}
          lifecycle:
            preStop: # Until the Service has stopped sending it requests.
              exec: {command: [sleep, "5"]}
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
          requests: {storage: 30Gi}
---
# Names the pods, and lets Prometheus find each one.
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: sidecart, app.kubernetes.io/component: gateway}
  ports:
    - {name: metrics, port: 9400}
---
# Point the shop's ingress here.
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app.kubernetes.io/name: sidecart, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: sidecart, app.kubernetes.io/component: gateway}
