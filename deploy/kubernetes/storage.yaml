# The model store, which the learner writes to and many nodes read.
#
# By default Kubernetes applies a pod's `fsGroup` only to ReadWriteOnce volumes, so with just any ReadWriteMany class the
# store could belong to root. This class's driver declares `fsGroupPolicy: File`, which covers every volume.
# docs/deploy.md says what to put here for other drivers.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: sidecart-model
provisioner: nfs.csi.k8s.io
parameters:
  server: nfs.example.internal # Yours. The export needs no_root_squash, or the kubelet can't change the group.
  share: /sidecart
mountOptions: [nfsvers=4.1]
reclaimPolicy: Retain
allowVolumeExpansion: true
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: model
spec:
  storageClassName: sidecart-model
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
