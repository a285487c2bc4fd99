apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sidecart

resources:
  - namespace.yaml
  - storage.yaml # Name your NFS server there.
  - worker.yaml
  - learner.yaml
  - gateway.yaml
  - scaling.yaml # Needs KEDA.

patches:
  - path: process.yaml
    target: {kind: StatefulSet}

images:
  - name: sidecart
    newName: sidecart # Where you pushed it.
    newTag: 0.2.0

configMapGenerator:
  - name: settings
    literals:
      - SIDECART_BROKER=kafka.kafka.svc:9092
      - SIDECART_PARTITIONS=4 # The lanes, if Sidecart creates the topics. It is also the most workers.

replacements:
  - source: {kind: ConfigMap, name: settings, fieldPath: data.SIDECART_BROKER}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.triggers.*.metadata.bootstrapServers]
