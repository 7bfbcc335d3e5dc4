# Every node mounts this one volume, so its storage class must offer ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: modhost-workspaces
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 50Gi }
