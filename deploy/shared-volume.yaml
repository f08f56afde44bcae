# Run directories and the download cache, for the workers of workers.yaml. Name a storage class that offers ReadWriteMany.
# Kubernetes seldom applies fsGroup to such a volume, so see that user 65532 can write to it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: graphtrain-shared-runs
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
