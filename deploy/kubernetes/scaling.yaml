apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef: {kind: StatefulSet, name: worker}
  minReplicaCount: 1
  maxReplicaCount: 4 # The lanes: the partitions of the changelog. A worker beyond them would have no work.
  advanced:
    horizontalPodAutoscalerConfig:
      # A worker that is given a lane must first restore it, and lag grows meanwhile, so changes are slow on purpose.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 60
          policies: [{type: Pods, value: 1, periodSeconds: 180}]
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies: [{type: Pods, value: 1, periodSeconds: 900}]
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: set-by-kustomization
        consumerGroup: sidecart
        topic: clicks
        lagThreshold: "10000"
        offsetResetPolicy: earliest
    - type: kafka
      metadata:
        bootstrapServers: set-by-kustomization
        consumerGroup: sidecart
        topic: purchases
        lagThreshold: "2000"
        offsetResetPolicy: earliest
