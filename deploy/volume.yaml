# Run directories and the download cache. The workers of a TFJob share it;
# for the Job alone, ReadWriteOnce is enough.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: graphtrain-runs
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
